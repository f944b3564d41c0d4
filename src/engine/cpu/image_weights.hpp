// A plan's weights bin by bin, with each pixel's position in an image that is laid out for them.
//
// A ring crosses thousands of pixel rows, each on its own page. So the image's chunks are put in
// the order in which the bins first need them: reading then goes forwards, and back only to what
// the last few bins have brought into the cache. Chunks without weights take no room.
#pragma once

#include <cstdint>
#include <vector>

#include "common/buffer.hpp"
#include "engine/cpu/bin_kernel.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

struct ImageWeights {
  ImageWeights(const Plan& plan, const BinKernel& kernel, int threads);

  // With no `raw`.
  BinPixels pixels_of(int64_t bin) const;
  int64_t bytes() const;

  std::vector<uint32_t> first;  // for each bin and one more: where its entries start
  // For each entry, and padded for the kernels. The last two are empty if the plan has none.
  Buffer<uint32_t> position;
  Buffer<float> weight, norm, dark, variance;
  size_t largest_bin = 0;

  std::vector<uint32_t> first_block;  // for each bin and one more
  Buffer<Moments> block_constants;

  std::vector<uint32_t> slots;  // for each chunk of the frame's whole bands, or no_slot
  size_t records = 0;           // in the image
};

}  // namespace ringsum::cpu
