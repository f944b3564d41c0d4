// Applies what the inputs say of their pixels: masks, valid ranges and scaling.
#pragma once

#include <cstdint>
#include <vector>

#include "common/notify.hpp"
#include "source/scan.hpp"

namespace ringsum {

// The pixels that are left out of every frame; empty if there are none. Throws InputError.
Mask read_series_mask(std::vector<Scan>& scans, bool use_file_mask, const Notify& notify);

// `frame` counts within the stretch. Thread-safe. Throws FrameError.
EncodedFrame open_scan_frame(const Scan& scan, const Stretch& stretch, int64_t frame,
                             const PixelRules& rules);

}  // namespace ringsum
