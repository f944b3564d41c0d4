// The weights of a band while it is built.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "plan/weights.hpp"

namespace ringsum {

class WeightList {
 public:
  // Shares below this are rounding error in a cell that the pixel does not reach.
  static constexpr double negligible = 1e-10;

  // Appends `share(step)` for bins from `first_bin` on. It has no branch on the shares, which would
  // mispredict at every other pixel.
  template <class Share>
  void append(int64_t first_bin, int64_t count, const Share& share) {
    Weight* next = reserve(count);
    for (int64_t step = 0; step < count; ++step) {
      const double value = share(step);
      *next = {uint32_t(first_bin + step), float(value)};
      next += std::abs(value) > negligible;
    }
    end_at(next);
  }

  // Returns the end, after which `count` more may be written. `end_at` then takes them in.
  Weight* reserve(size_t count) {
    if (size_ + count > list_.size()) list_.resize(2 * (size_ + count));
    return list_.data() + size_;
  }
  void end_at(const Weight* end) { size_ = end - list_.data(); }

  size_t size() const { return size_; }
  void shorten(size_t size) { size_ = size; }
  std::span<Weight> all() { return {list_.data(), size_}; }

 private:
  std::vector<Weight> list_;
  size_t size_ = 0;
};

}  // namespace ringsum
