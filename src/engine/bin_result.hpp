// The last steps from a bin's sums to its result. The GPU kernels follow them.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/engine.hpp"
#include "engine/error_rules.hpp"
#include "plan/bin_constants.hpp"

namespace ringsum {

struct BinResult {
  float intensity;
  float error;
};

inline BinResult divide_sums(double signal, double variance, double norm, double exposure,
                             float empty) {
  if (norm == 0) return {empty, empty};
  const double scale = 1 / (norm * exposure);
  return {float(signal * scale), float(sqrt(std::max(variance, 0.0)) * fabs(scale))};
}

// For sums that have left an engine.
inline BinResult divide_sums(const BinSums& sums, float empty) {
  return divide_sums(sums.signal, std::max(sums.variance, sums.least_variance), sums.norm, 1,
                     empty);
}

// A bin that counted nothing is not exact: it could have had one count, in a typical pixel. NaN
// stays NaN.
inline double at_least_one_count(double variance, double weight_squares, double pixels) {
  return std::max(variance, weight_squares / pixels);
}

// The result of a single pass, which sums w raw and, for Poisson errors, the `excess`
// w^2 max(raw - least_pixel_variance, 0), with invalid pixels read as 0. `valid` is the bin's
// constants less those of its invalid pixels.
inline BinResult finish_single_pass(double raw, double excess, const BinConstants& valid,
                                    const ErrorRules& rules, double exposure, float empty) {
  const double variance =
      rules.is_poisson ? at_least_one_count(excess + rules.least_pixel_variance * valid.variance,
                                            valid.variance, valid.weights)
                       : valid.variance;
  return divide_sums(raw - valid.dark, variance, valid.weights == 0 ? 0 : valid.norm, exposure,
                     empty);
}

// The pixels that a bin's statistics keep, and the variance that ErrorRules gives them.
struct ReducedBin {
  Moments kept;
  double variance = 0;
};

inline BinSums to_bin_sums(const ReducedBin& bin, const ErrorRules& rules, double exposure) {
  const Moments& kept = bin.kept;
  if (kept.pixels == 0) return {};
  BinSums sums{kept.signal, 0, kept.norm * exposure, kept.norm_squares * exposure * exposure,
               kept.weight};
  if (!rules.has_errors) return sums;
  sums.variance = rules.floor_is_apart() ? kept.variance : bin.variance;
  if (rules.floor_is_apart()) sums.least_variance = kept.weight_squares / kept.pixels;
  return sums;
}

// `at` is row x bins + bin.
inline void store_bin(const Batch& batch, int64_t at, const ReducedBin& bin,
                      const ErrorRules& rules, double exposure) {
  if (!batch.sums.empty()) {
    batch.sums[at] = to_bin_sums(bin, rules, exposure);
    return;
  }
  const BinResult result =
      divide_sums(bin.kept.signal, bin.variance, bin.kept.norm, exposure, rules.empty);
  batch.intensity[at] = result.intensity;
  if (!batch.errors.empty()) batch.errors[at] = result.error;
}

}  // namespace ringsum
