// Applies what the inputs say of their pixels: masks, valid ranges, scaling and flat fields.
#pragma once

#include <cstdint>
#include <vector>

#include "source/files/scan.hpp"

namespace ringsum {

// The pixels that every frame masks; empty if there are none. Ranges whose frames mask more are
// marked, and open_scan_frame then leaves those pixels out. Throws InputError.
Mask read_series_mask(std::vector<Scan>& scans);

// As Source::pending_flat.
Image<float> read_series_flat(const std::vector<Scan>& scans);

// `frame` counts within the range. Thread-safe. Throws FrameError.
EncodedFrame open_scan_frame(const Scan& scan, const StackRange& range, int64_t frame,
                             const PixelRules& rules);

}  // namespace ringsum
