// Detectors made of flat panels that are placed one by one, as by CrystFEL and NXmx.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "geometry/geometry.hpp"
#include "geometry/vector3.hpp"

namespace ringsum {

constexpr size_t most_panels = 4096;

struct Panel {
  std::string name = {};
  Shape origin = {};  // its first pixel in the frame, in which modules lie one below the other
  Shape size = {};
  // In metres: x along the detector's axis 2, y along its axis 1, and z the height.
  Vector3 corner;  // the outer one of the first pixel
  Vector3 slow;    // from one pixel row to the next
  Vector3 fast;    // from one column to the next
};

// What a geometry says of the pixels' values. The limits themselves are good values.
struct ValueLimits {
  static constexpr double none = std::numeric_limits<double>::infinity();

  double lowest = -none;
  double highest = none;
  std::optional<double> dummy;
  double saturation = none;

  bool operator==(const ValueLimits&) const = default;
};

struct PanelSet {
  std::vector<Panel> panels;
  Mask mask;  // in the frames' shape; it includes the pixels that are in no panel
  ValueLimits values = {};
};

// Masks the pixels that are in no panel. Throws InputError, with a clause, for panels that overlap,
// leave the frame or have no area.
PanelSet fit_panels(std::vector<Panel> panels, Shape frame);

// Its nominal pixel is the first panel's.
Detector panel_detector(PanelSet set);

// For panels whose z counts from the sample, along the beam. The distance, at which a nominal pixel
// has a solid angle of 1, becomes their mean z. Throws InputError, with a clause.
Geometry panel_geometry(PanelSet set);

}  // namespace ringsum
