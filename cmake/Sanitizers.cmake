if(RINGSUM_SANITIZE)
  # Any finding ends the program, so that no test can pass over it.
  foreach(flag -fsanitize=${RINGSUM_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:${flag}>)
  endforeach()
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${RINGSUM_SANITIZE})
endif()

if(RINGSUM_FUZZERS)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    message(FATAL_ERROR "RINGSUM_FUZZERS needs -DCMAKE_CXX_COMPILER=clang++ "
                        "(packages clang and libclang-rt-dev)")
  endif()
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fsanitize=fuzzer-no-link>)
endif()
