// Pixels in memory: decoding a whole frame, changing its type and copying parts of it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "codec/samples.hpp"
#include "common/image.hpp"
#include "common/region.hpp"

namespace ringsum {

// The frame's raw pixels, which lie in the frame or else in `scratch`. Throws FrameError.
const uint8_t* raw_pixels(const EncodedFrame& frame, Shape shape, PooledBuffer& scratch);

// All that decides what a stored value means. Whatever converts pixels must judge them by it first.
struct ValidityRules {
  PixelFormat format{};  // its type means nothing
  PixelRules rules{};
  bool are_counts = true;  // if not, the detector's limits say nothing of them
  bool is_scaled = false;  // by a dataset that is made from these frames, whose word is the last

  Conversion conversion() const { return {format, rules}; }
};

// `format`, less the values that `stated` excludes.
PixelFormat narrowed(PixelFormat format, const PixelFormat& stated);

// Invalid pixels become NaN, and overloads infinity: see PixelFormat::judged. Throws FrameError.
PooledBuffer to_valid_floats(const EncodedFrame& frame, Shape shape, const PixelRules& rules);

inline std::span<float> floats_in(const PooledBuffer& buffer) {
  return {reinterpret_cast<float*>(buffer.data()), buffer.size() / sizeof(float)};
}

// A frame of what to_valid_floats made.
EncodedFrame judged_frame(PooledBuffer floats);

// Copies `part` of one row-major image to (y, x) in another.
void copy_rectangle(const uint8_t* from, int64_t from_columns, const Rectangle& part, uint8_t* to,
                    int64_t to_columns, int64_t y, int64_t x, size_t pixel_bytes);

}  // namespace ringsum
