// A slanted ray travels sideways in the sensor before it is absorbed, so it is recorded further
// from the point of normal incidence than where it entered.
#pragma once

#include <string_view>
#include <vector>

#include "geometry/geometry.hpp"
#include "geometry/pixel_layout.hpp"

namespace ringsum {

// In 1/m. Throws InputError for an unknown material, or a wavelength outside the tables.
double attenuation(std::string_view material, double wavelength);

class Parallax {
 public:
  // Throws InputError if the geometry lacks a wavelength or a known sensor.
  explicit Parallax(const Geometry& geometry);

  // Moves points, given from the point of normal incidence, to where their rays entered.
  void undo(DetectorPoints& points) const;

 private:
  double distance_;
  std::vector<double> shifts_;  // at even steps, from 0 to 1, of the sine of the recorded angle
};

}  // namespace ringsum
