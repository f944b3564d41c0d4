# Writes the kernels' source, with its includes put in place, as a C++ string.
# Usage: cmake -DROOT=src -DOUTPUT=FILE -P embed.cmake
file(READ ${ROOT}/engine/opencl/dialect.cl text)
while(text MATCHES "#include \"([^\"]+)\"")
  set(line "${CMAKE_MATCH_0}")
  file(READ ${ROOT}/${CMAKE_MATCH_1} included)
  string(REPLACE "${line}" "${included}" text "${text}")
endwhile()
file(WRITE ${OUTPUT} "namespace ringsum::gpu {\nextern const char* const opencl_source;\n"
  "const char* const opencl_source = R\"source(${text})source\";\n}\n")
