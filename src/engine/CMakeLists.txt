ringsum_library(engine
  SOURCES batch_rows.cpp error_rules.cpp reference.cpp reference_statistics.cpp validity.cpp
    cpu/bin_by_bin.cpp cpu/cpu_engine.cpp cpu/expander.cpp cpu/frame_lane.cpp cpu/valid_totals.cpp
    cpu/lane_tile.cpp cpu/lit_tile.cpp cpu/pixel_totals.cpp cpu/ranking.cpp cpu/row_image.cpp
    cpu/row_writer.cpp cpu/segment_decoder.cpp cpu/single_pass.cpp cpu/column_sums.cpp
    cpu/frame_adder.cpp
    cpu/clipping.cpp cpu/frame_image.cpp cpu/image_weights.cpp cpu/spread_pass.cpp
  USES ringsum_plan ringsum_codec)

# The kernel source, compiled for one instruction set. The remaining arguments are compiler flags.
function(ringsum_kernel name vector_bytes)
  add_library(ringsum_kernel_${name} OBJECT cpu/kernels/target.cpp cpu/kernels/bin_target.cpp)
  target_link_libraries(ringsum_kernel_${name} PRIVATE ringsum_flags)
  target_compile_definitions(ringsum_kernel_${name} PRIVATE
    RINGSUM_TARGET=${name} RINGSUM_TARGET_NAME="${name}" RINGSUM_VECTOR_BYTES=${vector_bytes})
  target_compile_options(ringsum_kernel_${name} PRIVATE -fopenmp-simd -fno-trapping-math ${ARGN})
  target_sources(ringsum_engine PRIVATE $<TARGET_OBJECTS:ringsum_kernel_${name}>)
endfunction()

ringsum_kernel(portable 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Generic tuning would split each unaligned 32-byte load and store in two.
  set(avx2 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mtune=skylake)
  ringsum_kernel(avx2 32 ${avx2})
  ringsum_kernel(avx512 64 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()
if(RINGSUM_TESTS)
  # The AVX-512 kernel's data layout in plain instructions, so that any machine can test it.
  ringsum_kernel(portable64 64 -O1 -Wno-psabi)
endif()

add_subdirectory(gpu)
add_subdirectory(cuda)
add_subdirectory(opencl)
