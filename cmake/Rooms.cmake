add_library(ringsum_options INTERFACE)
target_include_directories(ringsum_options INTERFACE
  ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
# Contraction is off so that no result depends on where the compiler chose to fuse a multiply-add.
target_compile_options(ringsum_options INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-ffp-contract=off;-fno-math-errno>"
  # In a unity build every file is included, so g++ takes its private types for a header's.
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,GNU>,$<BOOL:${CMAKE_UNITY_BUILD}>>:-Wno-subobject-linkage>"
  # g++ 12 sees overlapping copies in plain uses of std::string (GCC bug 105329).
  "$<$<AND:$<COMPILE_LANG_AND_ID:CXX,GNU>,$<VERSION_LESS:$<CXX_COMPILER_VERSION>,13>>:-Wno-restrict>"
  "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${RINGSUM_WERROR}>>:-Werror>")

# One static library for each folder of src/. USES lists all that it may include.
function(ringsum_room name)
  cmake_parse_arguments(ROOM "" "" "SOURCES;USES" ${ARGN})
  add_library(ringsum_${name} STATIC ${ROOM_SOURCES})
  target_link_libraries(ringsum_${name} PUBLIC ringsum_options ${ROOM_USES})
endfunction()
