// CBF's byte-offset compression. Each pixel is its difference from the one before, as a signed
// byte; the lowest value of a width announces the next width, up to eight bytes.
#pragma once

#include <cstdint>
#include <span>

namespace ringsum::images {

// Fills `out` with little-endian pixels of 1, 2, 4 or 8 bytes, which wrap on overflow, and returns
// the number of bytes used. Throws FrameError if `packed` ends first.
size_t decode_byte_offset(std::span<const uint8_t> packed, int pixel_bytes, std::span<uint8_t> out);

}  // namespace ringsum::images
