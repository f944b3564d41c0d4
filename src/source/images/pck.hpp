// CCP4's "pck" compression of 16-bit images. Each pixel is stored as its difference from the mean
// of four earlier neighbours, in blocks that state their length and their differences' width.
#pragma once

#include <cstdint>
#include <span>

namespace ringsum::images {

// Fills `out`, an image with rows of `columns` pixels. `version` is 1 or 2. Throws FrameError
// unless `packed` holds just that many pixels.
void decode_pck(std::span<const uint8_t> packed, int version, size_t columns,
                std::span<uint16_t> out);

}  // namespace ringsum::images
