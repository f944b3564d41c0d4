// A pixel as a quadrilateral in the two coordinates. Free of branches, so that loops vectorise.
#pragma once

#include <algorithm>
#include <array>
#include <numbers>

#include "weights/extent.hpp"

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

inline double lowest(const Corners& of) {
  return lesser(lesser(of[0], of[1]), lesser(of[2], of[3]));
}
inline double highest(const Corners& of) {
  return greater(greater(of[0], of[1]), greater(of[2], of[3]));
}

// How to tell that a pixel lies across 180 degrees.
struct SeamTest {
  bool applies = true;    // the second coordinate is periodic
  double handedness = 1;  // -1 if the corners are mirrored
  // pyFAI's test decides for pixels wholly below this azimuth. Below 0 it changes only rounding.
  double pyfais_below = 0;
};

// Brings together the corners of such a pixel. pyFAI asks whether it seems to turn the wrong way,
// with a lone half in the formula. That fails in a mirrored module, and in units such as d or qx
// that fall outwards, so wherever the answer matters the corners' distance decides instead.
inline void close_discontinuity(const Corners& radial, Corners& chi, SeamTest test) {
  const double turn = 0.5 * (radial[2] - radial[0]) * (chi[3] - chi[1]) -
                      (chi[2] - chi[0]) * (radial[3] - radial[1]);
  const double by_turn = test.handedness * turn <= 0 ? 0 : full_turn;
  const double low = lowest(chi), high = highest(chi);
  const double by_distance = high - low > std::numbers::pi ? full_turn : 0;
  const double lift = high < test.pyfais_below ? by_turn : by_distance;
  double mean = 0;
  for (double& corner : chi) {
    corner += corner < 0 ? lift : 0;
    mean += corner / 4;
  }
  for (double& corner : chi) corner -= mean > std::numbers::pi ? lift : 0;
}

// Seen from the beam, any pixel but its own spans less than this.
constexpr double half_turn_or_so = std::numbers::pi - 1e-5;

// Whether the beam lies in the pixel or on its rim, given its corners brought together. A corner on
// the beam has an arbitrary azimuth, and can only be told by its radial value.
inline bool is_under_the_beam(const Corners& radial, double chi_spread) {
  const bool has_corner_on_it = std::abs(lowest(radial)) < 1e-4 * highest(radial);
  return chi_spread > (has_corner_on_it ? 1.5 : half_turn_or_so);
}

}  // namespace ringsum
