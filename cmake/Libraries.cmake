add_library(ringsum_flags INTERFACE)
target_include_directories(ringsum_flags INTERFACE
  ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
# Contraction is off so that no result depends on where the compiler chose to fuse a multiply-add.
target_compile_options(ringsum_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-ffp-contract=off;-fno-math-errno>"
  # In a unity build every file is included, so g++ takes its private types for a header's.
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,GNU>,$<BOOL:${CMAKE_UNITY_BUILD}>>:-Wno-subobject-linkage>"
  # g++ 12 sees overlapping copies in plain uses of std::string (GCC bug 105329).
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,GNU>,$<VERSION_LESS:$<CXX_COMPILER_VERSION>,13>>:-Wno-restrict>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${RINGSUM_WERROR}>>:-Werror>")

# The static library of a folder of src/. USES lists all that it may include. SOURCES are the
# folder's own, unless they are given.
function(ringsum_library name)
  cmake_parse_arguments(LIBRARY "" "" "SOURCES;USES" ${ARGN})
  if(NOT LIBRARY_SOURCES)
    file(GLOB LIBRARY_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(ringsum_${name} STATIC ${LIBRARY_SOURCES})
  target_link_libraries(ringsum_${name} PUBLIC ringsum_flags ${LIBRARY_USES})
endfunction()
