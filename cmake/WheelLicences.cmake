# The licences that depend on the build. pyproject.toml names those of compiled-in/.
set(licences ${SKBUILD_METADATA_DIR}/licenses)
if(RINGSUM_LIBRARIES)
  install(DIRECTORY ${RINGSUM_LIBRARIES}/licenses/ DESTINATION ${licences}/bundled)
endif()

if(RINGSUM_HAS_CUDA)
  set(RINGSUM_CUDA_LICENCE "" CACHE FILEPATH "The CUDA toolkit's licence, if it is not found")
  file(REAL_PATH ${CMAKE_CUDA_COMPILER} nvcc)
  cmake_path(GET nvcc PARENT_PATH programs)
  cmake_path(GET programs PARENT_PATH toolkit)
  set(version ${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  set(found ${RINGSUM_CUDA_LICENCE})
  # Where NVIDIA's installer, archives, wheels and packages put it, and then Debian's.
  foreach(pattern
      ${toolkit}/EULA.txt
      ${toolkit}/LICENSE
      ${toolkit}/*/nvidia_cuda_runtime*.dist-info/licenses/License.txt
      ${toolkit}/../../nvidia_cuda_runtime*.dist-info/licenses/License.txt
      /usr/share/doc/cuda-cudart-${version}/copyright
      /usr/share/licenses/cuda-cudart-${version}/LICENSE
      /usr/share/doc/nvidia-cuda-dev/copyright)
    file(GLOB matches ${pattern})
    list(APPEND found ${matches})
  endforeach()
  if(NOT found)
    message(FATAL_ERROR "The wheel links the CUDA runtime, whose licence is not in ${toolkit}. Pass\n"
                        "  -C cmake.define.RINGSUM_CUDA_LICENCE=FILE, or\n"
                        "  -C cmake.define.RINGSUM_CUDA=OFF to leave CUDA out.")
  endif()
  list(GET found 0 licence)
  file(REAL_PATH ${licence} licence)
  install(FILES ${licence} DESTINATION ${licences}/compiled-in RENAME CUDA-runtime.txt)
endif()
