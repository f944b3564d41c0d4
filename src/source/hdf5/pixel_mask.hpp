// A detector's own record of its bad pixels.
#pragma once

#include "common/notify.hpp"
#include "source/scan.hpp"

namespace ringsum::hdf5 {

// As NXmx has it, the low 16 bits reject a pixel and the others only tag it. Throws InputError.
Mask read_pixel_mask(const Scan& scan, const Notify& notify);

}  // namespace ringsum::hdf5
