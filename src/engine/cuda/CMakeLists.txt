if(NOT RINGSUM_HAS_CUDA)
  target_sources(ringsum_engine PRIVATE absent.cpp)
  return()
endif()

add_library(ringsum_cuda_kernels OBJECT kernels.cu pack_pixels.cu)
# The rules for invalid pixels use std::optional and std::numeric_limits.
set_source_files_properties(pack_pixels.cu PROPERTIES COMPILE_OPTIONS --expt-relaxed-constexpr)
target_link_libraries(ringsum_cuda_kernels PRIVATE ringsum_flags)

add_library(ringsum_cuda OBJECT card_memory.cpp cuda_device.cpp)
target_link_libraries(ringsum_cuda PRIVATE ringsum_plan ringsum_codec CUDA::cudart_static)

target_sources(ringsum_engine PRIVATE
  $<TARGET_OBJECTS:ringsum_cuda> $<TARGET_OBJECTS:ringsum_cuda_kernels>)
target_link_libraries(ringsum_engine PRIVATE CUDA::cudart_static)
