// The mean of one bin's pixels, with sigma clipping or without.
//
// Rejecting for good equals narrowing a window of values, so no pixel is marked. The sums of the
// pixels that leave the window are taken from those of the first look. Where that, or moving the
// squares to the mean, has cost too many digits, the window is summed anew.
#pragma once

#include <cstdint>

#include "common/buffer.hpp"
#include "engine/bin_result.hpp"
#include "engine/cpu/bin_pixels.hpp"

namespace ringsum::cpu {

class Clipping {
 public:
  Clipping(const BinKernel& kernel, size_t most_pixels);

  static LookParts needs(const ErrorRules& rules);
  ReducedBin reduce(const BinPixels& pixels, const Look& look, const ErrorRules& rules,
                    bool are_counts);
  // For pixels that nobody has looked at.
  ReducedBin reduce(const BinPixels& pixels, const ErrorRules& rules, bool are_counts);

 private:
  void settle(LookParts needed);
  void move_to_mean();
  bool has_lost_digits(LookParts needed) const;
  bool reject(const ErrorRules& rules, bool are_counts);
  CentredSums sums_between(double low, double high);

  const BinKernel& kernel_;
  Buffer<float> values_;
  Buffer<uint32_t> found_;
  PickedPixels picked_;

  // The bin at hand.
  const BinPixels* pixels_ = nullptr;
  bool has_values_ = false;
  double low_ = 0, high_ = 0;  // the window, less its upper end
  double centre_ = 0;
  CentredSums kept_;
  CentredSums largest_;  // the sizes that went into kept_, which its rounding errors follow
};

}  // namespace ringsum::cpu
