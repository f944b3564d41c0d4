// Whether the inputs say that the wavelength changed, or that the detector moved.
#pragma once

#include <vector>

#include "source/files/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

// As Source::geometry_changes. Each field is compared with its own first value, never with a PONI,
// since a calibration corrects what is only nominal.
std::vector<GeometryChange> find_geometry_changes(const std::vector<Scan>& scans,
                                                  const FrameSelection& frames);

}  // namespace ringsum
