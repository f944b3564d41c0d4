cmake_minimum_required(VERSION 3.25)
project(ringsum VERSION 0.2.0 LANGUAGES C CXX)

option(RINGSUM_TESTS "Build the unit tests" OFF)
option(RINGSUM_CUDA "Build the CUDA engine if nvcc is found" ON)
option(RINGSUM_PYTHON "Build the Python module, for Python_EXECUTABLE" OFF)
option(RINGSUM_MPI "Build ringsum-mpi if MPI is found" ON)
option(RINGSUM_HWLOC "Use hwloc if it is found" ON)
option(RINGSUM_STREAMS "Read detector streams if libzmq and libcbor are found" ON)
option(RINGSUM_WERROR "Treat warnings as errors" OFF)
option(RINGSUM_QUICK_BUILD "Optimise only the engines and the plans fully" OFF)
option(RINGSUM_FUZZERS "Build the libFuzzer targets (needs clang)" OFF)
set(RINGSUM_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")
set(RINGSUM_LIBRARIES "" CACHE PATH
  "A folder that scripts/conda_libraries.py filled; empty for the system's libhdf5")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)  # a whole library, so that any clash of names always shows
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Libraries from outside the system's folders, as conda's are, must be found after installing too.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Cuda.cmake)
include(cmake/Libraries.cmake)

# Lowest first: a folder includes only from those before it.
set(folders
  common
  topology
  codec
  plan
  engine
  schedule
  geometry
  weights
  hdf5
  geometry_files
  source/images
  source
  source/stream
  output
  export
  options
  run
  live
  image
  synth
  energy
  bench
  library
  cli
  mpi)
add_custom_target(programs)
foreach(folder ${folders})
  # The engines and the plans come before it, and are always fully optimised.
  if(folder STREQUAL "hdf5" AND RINGSUM_QUICK_BUILD)
    add_compile_options(-O1)
  endif()
  add_subdirectory(src/${folder})
endforeach()
if(RINGSUM_PYTHON)
  add_subdirectory(src/python)
endif()
include(cmake/Install.cmake)

if(RINGSUM_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(RINGSUM_TESTS OR RINGSUM_FUZZERS)
  add_subdirectory(fuzz)
endif()
