// Poisson counts for millions of pixels, by table look-up: a few nanoseconds each.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace ringsum {

// The expected counts of a frame, each rounded to the nearest of a few thousand levels that are
// 0.2 % apart, so that pixels can share tables.
struct ExpectedCounts {
  std::vector<double> levels;
  std::vector<uint16_t> level_of_pixel;
};

// All must be above 0.
ExpectedCounts round_to_levels(const std::vector<float>& means);

// The inverse of one Poisson distribution's cumulative probability.
class PoissonTable {
 public:
  explicit PoissonTable(double mean);

  uint32_t draw(uint32_t uniform) const {
    uint32_t index = start_of_search_[uniform >> 24];
    while (uniform > last_uniform_[index]) ++index;
    return lowest_count_ + index;
  }

 private:
  uint32_t lowest_count_ = 0;
  std::vector<uint32_t> last_uniform_;  // that gives each count
  std::array<uint16_t, 256> start_of_search_{};
};

}  // namespace ringsum
