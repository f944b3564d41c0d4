// The percentiles of one bin's pixels, found by selection.
#pragma once

#include <cstdint>
#include <utility>

#include "common/buffer.hpp"
#include "engine/cpu/kernel.hpp"
#include "engine/percentile.hpp"

namespace ringsum::cpu {

inline void clear_term(const Terms& terms, size_t index) {
  terms.signal[index] = terms.norm[index] = terms.weight[index] = terms.variance[index] = 0;
}

class Ranking {
 public:
  struct Candidate {
    uint64_t key;
    uint64_t mass;
  };

  explicit Ranking(size_t most_pixels) : keys_(most_pixels), candidates_(most_pixels) {}

  // Starts on a bin. `terms` are not padded yet, and `magnitude` is as for mass_scale.
  void rank(const Gathered& pixels, const Terms& terms, double magnitude);
  // The sum of (w n)^2 (x - mean)^2, with each value x clamped to those at the percentiles.
  double clamped_spread(const Terms& terms, Range percent);
  // Clears the terms outside the percentiles.
  void keep(const Terms& terms, Range percent);

 private:
  // The first and last pixel to touch the window.
  std::pair<RankedPixel, RankedPixel> ends_of(const PercentileWindow& window);

  Buffer<uint64_t> keys_;         // for each pixel; any key for an invalid one
  Buffer<Candidate> candidates_;  // for each valid pixel, in any order
  size_t pixels_ = 0;
  size_t valid_pixels_ = 0;
  uint64_t total_mass_ = 0;
};

}  // namespace ringsum::cpu
