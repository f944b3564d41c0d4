// X-Spectrum's Lambda detectors, which write one file for each module.
#pragma once

#include <vector>

#include "source/files/scan.hpp"

namespace ringsum::hdf5 {

// Replaces the scans of NAME_m1_part0.nxs, NAME_m2_part0.nxs and so on by one scan of whole
// frames, where there is more than one module. Throws InputError, also if a module is lacking.
void join_lambda_modules(std::vector<Scan>& scans, const Trust& trust = {});

}  // namespace ringsum::hdf5
