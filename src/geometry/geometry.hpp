// The experiment's geometry, as a PONI file gives it. Lengths in metres, angles in radians.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "geometry/detector.hpp"

namespace ringsum {

// How a film or a fibre lies in the beam. Only the fibre units depend on it, and no PONI file has
// it.
struct SampleAngles {
  double incident_angle = 0;
  double tilt_angle = 0;
  int orientation = 1;  // 1 to 8, as in pyFAI; 1 has the surface's normal towards higher pixel rows
};

// A file, other than a PONI file, that a geometry comes from.
struct GeometrySource {
  enum class Kind { crystfel, goniometer };

  Kind kind = Kind::crystfel;
  std::filesystem::path path;
  std::string text;  // UTF-8
};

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
  SampleAngles sample = {};
  std::shared_ptr<const GeometrySource> source = {};
  // Otherwise it only stands for `source`, which needs the input or the motors' values.
  bool is_complete = true;
};

}  // namespace ringsum
