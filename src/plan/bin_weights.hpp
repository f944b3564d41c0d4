// The plan's weights bin by bin, for statistics that look at a bin's pixels more than once.
#pragma once

#include <cstdint>
#include <vector>

#include "common/buffer.hpp"

namespace ringsum {

struct Plan;

// Within a bin, pixels are in ascending order.
struct BinWeights {
  // The three arrays of entries end in `padding` zeros.
  BinWeights(const Plan& plan, int threads, size_t padding = 0);

  std::vector<uint32_t> first;  // for each bin and one more: where its entries start
  Buffer<uint32_t> pixel;
  Buffer<float> weight;
  Buffer<float> norm;  // the pixel's, copied here so that it streams instead of being gathered
  uint32_t largest_bin = 0;
};

}  // namespace ringsum
