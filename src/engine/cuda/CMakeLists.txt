if(NOT RINGSUM_HAS_CUDA)
  target_sources(ringsum_engine PRIVATE absent.cpp)
  return()
endif()

add_library(ringsum_cuda_kernels OBJECT bin_by_bin.cu fused.cu images.cu)
target_link_libraries(ringsum_cuda_kernels PRIVATE ringsum_options)
# CMake 3.25 knows no C++20 for nvcc, so the flag is given by hand.
set_property(TARGET ringsum_cuda_kernels PROPERTY CXX_STANDARD)
target_compile_options(ringsum_cuda_kernels PRIVATE -std=c++20 -lineinfo --expt-relaxed-constexpr)

add_library(ringsum_cuda OBJECT cuda_engine.cpp cuda_worker.cpp device_plan.cpp uploader.cpp)
target_link_libraries(ringsum_cuda PRIVATE ringsum_plan ringsum_codec CUDA::cudart_static)

target_sources(ringsum_engine PRIVATE
  $<TARGET_OBJECTS:ringsum_cuda> $<TARGET_OBJECTS:ringsum_cuda_kernels>)
target_link_libraries(ringsum_engine PRIVATE CUDA::cudart_static)
