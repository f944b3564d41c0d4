// The geometry that a NeXus file states, in the terms of a PONI file.
#pragma once

#include "hdf5/node.hpp"
#include "source/files/scan.hpp"
#include "source/source.hpp"

namespace ringsum::hdf5 {

// Throws InputError if it is incomplete, changes during the scan or contradicts itself. A
// wavelength that changes is left out, as only some units need one.
StatedGeometry stated_geometry(const Scan& scan, const Node& root);

// Whether they place the pixels alike, but for jitter. The wavelength does not count.
bool is_same_place(const StatedGeometry& a, const StatedGeometry& b);

}  // namespace ringsum::hdf5
