// The kernels' data layout as the host sees it.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

namespace ringsum::gpu {

using Real = uint64_t;  // its bits
#include "engine/gpu/kernels/layout.h"

inline Real to_real(double value, bool as_float64) {
  if (as_float64) return std::bit_cast<Real>(value);
  const auto high = float(value);
  return std::bit_cast<Real>(std::array{high, std::isfinite(high) ? float(value - high) : 0});
}

inline double from_real(Real value, bool as_float64) {
  if (as_float64) return std::bit_cast<double>(value);
  const auto parts = std::bit_cast<std::array<float, 2>>(value);
  return double{parts[0]} + parts[1];
}

// Hands out places for arrays in one buffer. None gets 0, which means absent.
class BufferLayout {
 public:
  template <class T>
  uint64_t add(size_t count) {
    if (count == 0) return 0;
    const uint64_t place = size_;
    size_ += (count * sizeof(T) + alignment - 1) / alignment * alignment;
    return place;
  }
  size_t size() const { return size_; }

 private:
  static constexpr size_t alignment = 256;
  size_t size_ = alignment;
};

}  // namespace ringsum::gpu
