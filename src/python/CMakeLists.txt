execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "Not found: nanobind. Run:\n  ${Python_EXECUTABLE} -m pip install nanobind")
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(ringsum_core NB_STATIC NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(ringsum_core PRIVATE ringsum_library)
# Nothing of ours, or of a static libhdf5, may be seen by h5py or any other module.
target_link_options(ringsum_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set(package ${PROJECT_BINARY_DIR}/python/ringsum)
set_target_properties(ringsum_core PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
add_custom_target(ringsum_python DEPENDS ringsum_core ringsum)

# Links make the package importable from the build tree, with PYTHONPATH=build/python.
if(NOT SKBUILD)
  set(python ${PROJECT_SOURCE_DIR}/python)
  file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE ${python} ${python}/*.py)
  foreach(module ${modules})
    cmake_path(GET module PARENT_PATH folder)
    file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/${folder})
    file(CREATE_LINK ${python}/${module} ${PROJECT_BINARY_DIR}/python/${module} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ../../ringsum ${package}/ringsum SYMBOLIC)
endif()

# The types of the keywords, for type checkers.
set(stub ${package}/_keyword_types.pyi)
add_custom_command(OUTPUT ${stub} COMMAND option_reference python > ${stub} DEPENDS option_reference)
add_custom_target(ringsum_stub ALL DEPENDS ${stub})
add_dependencies(ringsum_python ringsum_stub)
if(SKBUILD)
  install(FILES ${stub} DESTINATION ringsum)
endif()
