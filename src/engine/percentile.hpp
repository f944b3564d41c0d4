// The arithmetic of percentile filtering. The GPU kernels follow it.
//
// In order of key, each pixel covers an interval of the bin's total mass. Engines do not sort: they
// select the pixel at each end of the window, and keep those between.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

namespace ringsum {

// Orders pixels by value, which is float(s) / float(n), and equal values by their place in the bin.
// Inverting a negative float and setting the sign of a positive one makes them ascend as integers:
//   -2: c0000000 -> 3fffffff   -1: bf800000 -> 407fffff   1: 3f800000 -> bf800000
inline uint64_t rank_key(float value, uint32_t place) {
  value += 0.0F;  // turns -0 into 0
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return uint64_t{bits >> 31 ? ~bits : bits | 0x80000000U} << 32 | place;
}

inline float ranked_value(uint64_t key) {
  const auto ordered = uint32_t(key >> 32);
  const uint32_t bits = ordered >> 31 ? ordered ^ 0x80000000U : ~ordered;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

// Masses are whole numbers, so that their sums are exact in any order and equal weights tie
// exactly. A pixel's is w n times this, and at least 1. `magnitude` is the bin's sum of |w n|. With
// a power of two, weights such as 1 and 1/8 tie exactly too.
inline double mass_scale(double magnitude) {
  int exponent = 0;
  std::frexp(magnitude, &exponent);
  return std::ldexp(1, 44 - exponent);
}

struct RankedPixel {
  uint64_t key;
  uint64_t start;  // the mass of all pixels before it
  uint64_t end;
};

struct KeyRange {
  uint64_t first;
  uint64_t last;  // included
};

struct PercentileWindow {
  PercentileWindow(double low_percent, double high_percent, uint64_t total_mass)
      : low(low_percent * double(total_mass) / 100),
        high(high_percent * double(total_mass) / 100),
        total(total_mass) {}

  // The units of mass, counted from 0, whose pixels are the first and last to touch the window.
  uint64_t first_unit() const {
    const auto whole = uint64_t(low);
    return whole > 0 && double(whole) == low ? whole - 1 : whole;
  }
  uint64_t last_unit() const { return uint64_t(high) < total ? uint64_t(high) : total - 1; }

  bool keeps(const RankedPixel& pixel) const {
    const auto start = double(pixel.start);
    const auto end = double(pixel.end);
    return (low <= start && end <= high) || (start <= low && high <= end);
  }

  KeyRange kept(const RankedPixel& first, const RankedPixel& last) const {
    if (!keeps(first) && !keeps(last) && first.end >= last.start) return {first.key, last.key};
    return {first.key + !keeps(first), last.key - !keeps(last)};
  }

  double low;
  double high;
  uint64_t total;
};

}  // namespace ringsum
