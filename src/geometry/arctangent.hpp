// An atan2 without branches or calls, so that loops over it vectorise.
#pragma once

#include <cmath>
#include <numbers>

namespace ringsum {

// Within 1e-15 of std::atan2 for finite arguments, signed zeros included.
inline double arctangent(double y, double x) {
  constexpr double pi = std::numbers::pi;
  constexpr double tan_sixteenth = 0.198912367379658;  // of pi
  constexpr double tan_eighth = std::numbers::sqrt2 - 1;
  constexpr double tan_three_sixteenths = 0.668178637919299;
  const double height = std::abs(y);
  const double width = std::abs(x);
  const double small = height < width ? height : width;
  const double large = height > width ? height : width;

  // Turning back by the nearest multiple of pi/8 leaves a tangent below 0.2, for which eleven
  // terms of the Taylor series are enough.
  const bool past_first = small > tan_sixteenth * large;
  const bool past_second = small > tan_three_sixteenths * large;
  const double turn = (past_first ? pi / 8 : 0) + (past_second ? pi / 8 : 0);
  const double slope = (past_first ? tan_eighth : 0) + (past_second ? 1 - tan_eighth : 0);
  const double t = (small - slope * large) / (large + slope * small + (large == 0 ? 1 : 0));
  const double t2 = t * t;
  const double t4 = t2 * t2;
  const double added = 1. / 5 + t4 * (1. / 9 + t4 * (1. / 13 + t4 * (1. / 17 + t4 * (1. / 21))));
  const double taken = 1. / 3 + t4 * (1. / 7 + t4 * (1. / 11 + t4 * (1. / 15 + t4 * (1. / 19))));
  const double octant = turn + (t + t * t2 * (t2 * added - taken));

  const double quadrant = height > width ? pi / 2 - octant : octant;
  return std::copysign(std::copysign(1.0, x) < 0 ? pi - quadrant : quadrant, y);
}

}  // namespace ringsum
