# What `cmake --install` and a wheel hold.
if(SKBUILD)
  install(TARGETS ringsum_core ringsum DESTINATION ringsum)
  install(FILES python/_ringsum_command.py DESTINATION .)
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
