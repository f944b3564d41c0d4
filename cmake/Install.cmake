# What `cmake --install` and a wheel hold.
if(SKBUILD)
  install(TARGETS ringsum_core ringsum DESTINATION ringsum)
  install(FILES python/_ringsum_command.py DESTINATION .)
  include(${CMAKE_CURRENT_LIST_DIR}/WheelLicences.cmake)
  if(RINGSUM_LIBRARIES)  # for auditwheel to find
    set_target_properties(ringsum_core ringsum PROPERTIES INSTALL_RPATH ${RINGSUM_LIBRARIES}/lib)
  endif()
  return()
endif()

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ringsum)
install(TARGETS ringsum)
install(TARGETS ringsum_shared EXPORT ringsum)
install(DIRECTORY include/ringsum TYPE INCLUDE)
# The library has no public dependency, so its exported target is the whole package.
install(EXPORT ringsum NAMESPACE ringsum:: FILE ringsumConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ringsumConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ringsumConfigVersion.cmake DESTINATION ${package_folder})

# libhdf5 and what it loads go along, in a folder that no other program searches.
if(RINGSUM_LIBRARIES)
  file(GLOB libraries ${RINGSUM_LIBRARIES}/lib/*-ringsum.so*)
  install(FILES ${libraries} DESTINATION ${CMAKE_INSTALL_LIBDIR}/ringsum)
  install(DIRECTORY ${RINGSUM_LIBRARIES}/licenses TYPE DOC)
  file(RELATIVE_PATH from_programs ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_property(TARGET ringsum_shared APPEND PROPERTY INSTALL_RPATH $ORIGIN/ringsum)
  foreach(program ringsum ringsum-mpi)
    if(TARGET ${program})
      set_property(TARGET ${program} APPEND PROPERTY INSTALL_RPATH $ORIGIN/${from_programs}/ringsum)
    endif()
  endforeach()
endif()
