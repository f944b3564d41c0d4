// What a bin's intensity and error are, given its pixels. Every engine must agree with this.
#pragma once

#include <vector>

#include "engine/bin_result.hpp"
#include "plan/recipe.hpp"

namespace ringsum {

// A valid pixel's part in a bin.
struct Sample {
  double weight;
  double signal;    // raw - dark
  double norm;      // without the row's exposure, which therefore cannot change what is rejected
  double variance;  // Poisson or supplied
};

// `samples` are in pixel order.
BinResult reduce_bin(std::vector<Sample> samples, const Statistics& statistics, double exposure);

}  // namespace ringsum
