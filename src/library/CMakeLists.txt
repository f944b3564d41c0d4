# Compiled once, for the shared library and for the Python module.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ringsum_library OBJECT ${sources})
target_link_libraries(ringsum_library PUBLIC ringsum_live ringsum_export ringsum_image)

if(SKBUILD)
  return()
endif()

add_library(ringsum_shared SHARED)
add_library(ringsum::ringsum ALIAS ringsum_shared)
add_dependencies(programs ringsum_shared)  # so that `cmake --install` works after `make`
target_link_libraries(ringsum_shared PRIVATE ringsum_library)
target_compile_features(ringsum_shared PUBLIC cxx_std_20)
target_include_directories(ringsum_shared PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_options(ringsum_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# The structs grow from one minor version to the next: sources carry over, binaries do not.
set_target_properties(ringsum_shared PROPERTIES
  OUTPUT_NAME ringsum EXPORT_NAME ringsum LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# Gives clang-tidy a compile command. The tests build the example against an installed copy.
add_library(acquire OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/acquire.cpp)
target_link_libraries(acquire PRIVATE ringsum::ringsum)
