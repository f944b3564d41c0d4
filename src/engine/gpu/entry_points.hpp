// The kernels' entry points, which each API lists in its own way.
#pragma once

#define RINGSUM_ENTRY_POINTS(X) \
  X(add_sparse_blocks)          \
  X(parse_blocks)               \
  X(decode_and_integrate)       \
  X(finish_rows)                \
  X(add_frames)                 \
  X(remove_never_valid)         \
  X(finish_sums)                \
  X(decode_to_images)           \
  X(expand_blocks)              \
  X(write_image)                \
  X(integrate_image)            \
  X(add_images)                 \
  X(finish_image)               \
  X(filter_bins)                \
  X(reduce_bins)                \
  X(compress_blocks)            \
  X(join_blocks)

namespace ringsum::gpu {

#define RINGSUM_ENUMERATOR(name) name,
enum class EntryPoint { RINGSUM_ENTRY_POINTS(RINGSUM_ENUMERATOR) };
#undef RINGSUM_ENUMERATOR

// As nvcc compiled it, for cudaLaunchKernel.
const void* cuda_function(EntryPoint entry);

}  // namespace ringsum::gpu
