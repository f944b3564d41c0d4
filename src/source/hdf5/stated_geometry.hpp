// The geometry that a NeXus file states, in the terms of a PONI file.
#pragma once

#include "source/scan.hpp"
#include "source/source.hpp"

namespace ringsum::hdf5 {

// Throws InputError if it is incomplete, changes during the scan or contradicts itself.
StatedGeometry stated_geometry(const Scan& scan);

}  // namespace ringsum::hdf5
