// Parts of a bin's pixels: a block of them, or copies of a few.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <span>

#include "common/buffer.hpp"
#include "engine/cpu/bin_kernel.hpp"

namespace ringsum::cpu {

constexpr double no_limit = std::numeric_limits<double>::infinity();

constexpr std::array arrays_of_pixels = {
    &BinPixels::raw,      &BinPixels::weight, &BinPixels::norm,    &BinPixels::dark,
    &BinPixels::variance, &BinPixels::frames, &BinPixels::exposure};

// The length of an array for `pixels`. The odd multiple keeps neighbours out of each other's cache
// sets.
constexpr size_t bin_stride(size_t pixels) { return (pixels / 1024 + 1) * 1024 + 9 * bin_padding; }

inline void pad_with_nan(float* end) {
  std::fill_n(end, bin_padding, std::numeric_limits<float>::quiet_NaN());
}

inline BinPixels block_of(BinPixels pixels, size_t first) {
  pixels.count = std::min(block_pixels, pixels.count - first);
#pragma GCC unroll 7
  for (const auto array : arrays_of_pixels) {
    if (pixels.*array != nullptr) pixels.*array += first;
  }
  return pixels;
}

// The sum of w^2 (s - mean n)^2, where the mean lies `shift` above the centre.
inline double spread_about(const CentredSums& sums, double shift) {
  return std::max(sums.squares - shift * (2 * sums.cross - shift * sums.moments.norm_squares), 0.0);
}

class PickedPixels {
 public:
  explicit PickedPixels(size_t most_pixels)
      : stride_(bin_stride(most_pixels)), arrays_(arrays_of_pixels.size() * stride_) {}

  // The copies last until the next call.
  BinPixels pick(BinPixels pixels, std::span<const uint32_t> indices) {
    float* copy = arrays_.data();
    for (const auto array : arrays_of_pixels) {
      const float* const from = pixels.*array;
      if (from == nullptr) continue;
#pragma GCC unroll 4
      for (size_t at = 0; at < indices.size(); ++at) copy[at] = from[indices[at]];
      std::fill_n(copy + indices.size(), bin_padding, 0);
      pixels.*array = copy;
      copy += stride_;
    }
    pad_with_nan(arrays_.data() + indices.size());
    pixels.count = indices.size();
    return pixels;
  }

 private:
  size_t stride_;
  Buffer<float> arrays_;
};

}  // namespace ringsum::cpu
