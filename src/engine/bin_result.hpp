// The last steps from a bin's sums to its result. The GPU kernels follow them.
#pragma once

#include <cmath>
#include <cstdint>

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
  return {float(signal * scale), float(sqrt(fmax(variance, 0.0)) * fabs(scale))};
}

// The result of a single pass, which sums w raw and, for Poisson errors, w^2 max(raw - 1, 0), with
// invalid pixels read as 0. `valid` is the bin's constants less those of its invalid pixels.
inline BinResult finish_single_pass(double raw, double excess, const BinConstants& valid,
                                    double exposure, float empty) {
  return divide_sums(raw - valid.dark, excess + valid.variance, valid.weights == 0 ? 0 : valid.norm,
                     exposure, empty);
}

constexpr bool reports_poisson(ErrorModel errors) {
  return errors == ErrorModel::poisson || errors == ErrorModel::hybrid;
}

// Whether sigma clipping measures against the spread round the ring, or the model's variance.
constexpr bool clips_by_spread(ErrorModel errors) {
  return errors != ErrorModel::poisson && errors != ErrorModel::variance;
}

// How far from the mean a pixel may lie. The threshold is a floor under Chauvenet's, at which half
// a pixel of `count` would be lost by chance. The last term keeps rounding error from clipping a
// bin whose pixels are all equal.
inline double clip_reach(double threshold, double count, double variance, double norm_squares,
                         double mean) {
  constexpr double root_two_pi = 2.5066282746310002;
  const double chauvenet = sqrt(2 * log(fmax(count, 3.0) / root_two_pi));
  return fmax(threshold, chauvenet) * sqrt(variance / norm_squares) + 1e-12 * fabs(mean);
}

}  // namespace ringsum
