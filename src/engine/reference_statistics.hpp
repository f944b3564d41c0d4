// What a bin's intensity and error are, given its pixels. Every engine must agree with this.
#pragma once

#include <vector>

#include "engine/error_rules.hpp"
#include "weights/recipe.hpp"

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

// Over the pixels that a bin keeps.
struct BinSums {
  double signal = 0;        // w s
  double variance = 0;      // by the error model; Poisson if there is none
  double norm = 0;          // w n
  double norm_squares = 0;  // (w n)^2
  double count = 0;         // w
};

BinSums to_bin_sums(const Moments& kept, double variance);

// `samples` are in pixel order.
BinSums sum_bin(std::vector<Sample> samples, const Statistics& statistics, const ErrorRules& rules);

}  // namespace ringsum
