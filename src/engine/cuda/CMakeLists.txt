if(NOT RINGSUM_HAS_CUDA)
  target_sources(ringsum_engine PRIVATE absent.cpp)
  return()
endif()

add_library(ringsum_cuda_kernels OBJECT kernels.cu)
target_link_libraries(ringsum_cuda_kernels PRIVATE ringsum_flags)

add_library(ringsum_cuda OBJECT cuda_device.cpp)
target_link_libraries(ringsum_cuda PRIVATE ringsum_plan ringsum_codec CUDA::cudart_static)

target_sources(ringsum_engine PRIVATE
  $<TARGET_OBJECTS:ringsum_cuda> $<TARGET_OBJECTS:ringsum_cuda_kernels>)
target_link_libraries(ringsum_engine PRIVATE CUDA::cudart_static)
