// What a bin's intensity and error are, given its pixels. Every engine must agree with this.
#pragma once

#include <vector>

#include "engine/bin_result.hpp"

namespace ringsum {

// A valid pixel's part in a bin.
struct Sample {
  double weight;
  double signal;    // raw - dark
  double norm;      // without the row's exposure, which therefore cannot change what is rejected
  double variance;  // Poisson or supplied
  bool is_count;    // raw is a whole number
};

void add_sample(Moments& sums, const Sample& sample);

// `samples` are in pixel order.
ReducedBin reduce_bin(std::vector<Sample> samples, const ErrorRules& rules);

}  // namespace ringsum
