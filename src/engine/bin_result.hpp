// The last steps from a bin's sums to its result. The GPU kernels follow them.
#pragma once

#include <algorithm>
#include <cmath>

#include "engine/error_rules.hpp"
#include "plan/bin_constants.hpp"
#include "plan/error_model.hpp"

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

// A bin that counted nothing is not exact: it could have had one count, in a typical pixel. NaN
// stays NaN.
inline double at_least_one_count(double variance, double weight_squares, double pixels) {
  return std::max(variance, weight_squares / pixels);
}

// The result of a single pass, which sums w raw and, for Poisson errors, the `excess` w^2 max(raw -
// least_pixel_variance, 0), with invalid pixels read as 0. `valid` is the bin's constants less
// those of its invalid pixels.
inline BinResult finish_single_pass(double raw, double excess, const BinConstants& valid,
                                    const ErrorRules& rules, double exposure, float empty) {
  const double variance =
      rules.is_poisson ? at_least_one_count(excess + rules.least_pixel_variance * valid.variance,
                                            valid.variance, valid.weights)
                       : valid.variance;
  return divide_sums(raw - valid.dark, variance, valid.weights == 0 ? 0 : valid.norm, exposure,
                     empty);
}

constexpr bool reports_poisson(ErrorModel errors) {
  return errors == ErrorModel::poisson || errors == ErrorModel::hybrid;
}

}  // namespace ringsum
