// How far a pixel reaches along each axis, which depends on how pixels are split.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "geometry/pixel_coordinates.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

constexpr double full_turn = 2 * std::numbers::pi;

inline RowRequest request_for(Split split, bool chi) {
  RowRequest request;
  request.centres = split != Split::full;
  request.corners = split != Split::none;
  request.second = chi;
  return request;
}

template <class T>
Range corner_extent(const std::array<T, 4>& corners) {
  return {std::min(std::min(corners[0], corners[1]), std::min(corners[2], corners[3])),
          std::max(std::max(corners[0], corners[1]), std::max(corners[2], corners[3]))};
}

inline Range radial_extent(const PixelRow& row, size_t column, Split split) {
  if (split == Split::full) return corner_extent(row.first.corners[column]);
  const double centre = row.first.centres[column];
  if (split == Split::none) return {centre, centre};
  const Range corners = corner_extent(row.first.corners[column]);
  const double reach = std::max(std::abs(corners.low - centre), std::abs(corners.high - centre));
  return {centre - reach, centre + reach};
}

inline Range chi_extent(const PixelRow& row, size_t column, Split split) {
  if (split == Split::full) return corner_extent(row.second.corners[column]);
  const double centre = row.second.centres[column];
  double reach = 0;
  if (split == Split::bbox) {
    for (const float corner : row.second.corners[column]) {
      const double apart = std::abs(corner - centre);
      reach = std::max(reach, std::min(apart, std::abs(full_turn - apart)));
    }
  }
  return {centre - reach, centre + reach};
}

}  // namespace ringsum
