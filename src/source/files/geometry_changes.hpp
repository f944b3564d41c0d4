// Whether the inputs say that the wavelength changed, or that the detector moved.
#pragma once

#include <functional>
#include <vector>

#include "source/files/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

// As Source::geometry_changes. Each field is compared with its own first value, never with a PONI,
// since a calibration corrects what is only nominal.
std::vector<GeometryChange> find_geometry_changes(const std::vector<Scan>& scans,
                                                  const FrameSelection& frames);

// The same, for scans that come one by one: how each one's first frame differs from the first's.
using GeometryWatch = std::function<std::vector<GeometryChange>(const Scan&)>;
GeometryWatch watch_geometry();

// For a stream's series, which state only this.
std::vector<GeometryChange> changes_between(const StatedGeometry& first,
                                            const StatedGeometry& later);

}  // namespace ringsum
