# Sets RINGSUM_HAS_CUDA. A language can only be enabled at the top level.
set(RINGSUM_HAS_CUDA OFF)
if(RINGSUM_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
endif()
if(RINGSUM_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    # Machine code for 7.5, 8.x and 9.0, as a driver older than the toolkit cannot compile its
    # portable code. That of 90 serves later cards.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  # 0 for "native" and "all": a card without code then fails when it starts.
  string(REGEX MATCHALL "[0-9]+" cuda_cards "${CMAKE_CUDA_ARCHITECTURES}")
  list(SORT cuda_cards COMPARE NATURAL)
  list(APPEND cuda_cards 0)
  list(GET cuda_cards 0 oldest_cuda_card)
  add_compile_definitions(RINGSUM_OLDEST_CUDA_CARD=${oldest_cuda_card})
  enable_language(CUDA)
  # CMake 3.25.1 does not know how to ask nvcc for C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  find_package(CUDAToolkit 12 REQUIRED)
  set(RINGSUM_HAS_CUDA ON)
else()
  message(STATUS "Building without the CUDA engine")
endif()
