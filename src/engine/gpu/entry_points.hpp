// The kernels, which each API lists in its own way.
#pragma once

#define RINGSUM_GPU_KERNELS(X) \
  X(parse_blocks)              \
  X(decode_and_integrate)      \
  X(finish_rows)               \
  X(expand_blocks)             \
  X(write_image)               \
  X(integrate_image)           \
  X(add_image)                 \
  X(finish_sum)                \
  X(gather_bins)               \
  X(filter_bins)               \
  X(reduce_bins)
