// The experiment's geometry, as a PONI file gives it. Lengths in metres, angles in radians.
#pragma once

#include <optional>

#include "geometry/detector.hpp"

namespace ringsum {

struct Geometry {
  Detector detector;
  double distance = 1;
  double poni1 = 0;
  double poni2 = 0;
  double rot1 = 0;
  double rot2 = 0;
  double rot3 = 0;
  std::optional<double> wavelength;
  bool parallax = false;  // needs the wavelength and the detector's sensor
};

}  // namespace ringsum
