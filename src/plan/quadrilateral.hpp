// A pixel as a quadrilateral in (radial, azimuth). Free of branches, so that loops vectorise.
#pragma once

#include <algorithm>
#include <array>
#include <numbers>

#include "plan/extent.hpp"

namespace ringsum {

using Corners = std::array<double, 4>;

// std::min and std::max return references, which keeps the compiler from using vectors.
inline double lesser(double a, double b) { return b < a ? b : a; }
inline double greater(double a, double b) { return a < b ? b : a; }
inline double bounded(double value, double low, double high) {
  return lesser(greater(value, low), high);
}

// A straight side, as a height over x.
struct Side {
  double x, y, x_end, slope;

  static Side from(const Corners& xs, const Corners& ys, int corner) {
    const int next = (corner + 1) % 4;
    const double run = xs[next] - xs[corner];
    return {xs[corner], ys[corner], xs[next], (ys[next] - ys[corner]) / (run == 0 ? 1 : run)};
  }

  double height(double at) const { return y + slope * (at - x); }
};

// Brings together the corners of a pixel that lies across 180 degrees. Such a pixel seems to turn
// the wrong way. The test is pyFAI's, lone half included: it decides the pixel under the beam.
// `handedness` is -1 if the corners are mirrored, else 1.
inline void close_discontinuity(const Corners& radial, Corners& chi, double handedness) {
  const double turn = 0.5 * (radial[2] - radial[0]) * (chi[3] - chi[1]) -
                      (chi[2] - chi[0]) * (radial[3] - radial[1]);
  const double lift = handedness * turn <= 0 ? 0 : full_turn;
  double mean = 0;
  for (double& corner : chi) {
    corner += corner < 0 ? lift : 0;
    mean += corner / 4;
  }
  for (double& corner : chi) corner -= mean > std::numbers::pi ? lift : 0;
}

}  // namespace ringsum
