// How far a pixel reaches in each coordinate, which depends on how pixels are split.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "geometry/pixel_coordinates.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

constexpr double full_turn = 2 * std::numbers::pi;

inline RowRequest request_for(Split split, bool second) {
  return {.centres = split != Split::full, .corners = split != Split::none, .second = second};
}

template <class T>
Range corner_extent(const std::array<T, 4>& corners) {
  return {std::min(std::min(corners[0], corners[1]), std::min(corners[2], corners[3])),
          std::max(std::max(corners[0], corners[1]), std::max(corners[2], corners[3]))};
}

// In a periodic coordinate a box reaches each corner the short way round.
inline Range pixel_extent(const RowCoordinate& of, size_t column, Split split,
                          bool periodic = false) {
  if (split == Split::full) return corner_extent(of.corners[column]);
  const double centre = of.centres[column];
  if (split == Split::none) return {centre, centre};
  double reach = 0;
  if (periodic) {
    for (const float corner : of.corners[column]) {
      const double apart = std::abs(corner - centre);
      reach = std::max(reach, std::min(apart, std::abs(full_turn - apart)));
    }
  } else {
    const Range corners = corner_extent(of.corners[column]);
    reach = std::max(std::abs(corners.low - centre), std::abs(corners.high - centre));
  }
  return {centre - reach, centre + reach};
}

}  // namespace ringsum
