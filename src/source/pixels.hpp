// Pixels in memory: decoding a whole frame, changing its type and copying parts of it.
#pragma once

#include <cstdint>
#include <span>

#include "codec/encoded_frame.hpp"
#include "codec/pooled_buffer.hpp"
#include "common/image.hpp"

namespace ringsum {

// The frame's raw pixels, which lie in the frame or else in `scratch`. Throws FrameError.
const uint8_t* raw_pixels(const EncodedFrame& frame, Shape shape, PooledBuffer& scratch);

// Invalid pixels become NaN, and overloads infinity: see PixelFormat::judged.
PooledBuffer to_valid_floats(const uint8_t* pixels, int64_t count, const PixelFormat& format,
                             const PixelRules& rules);

struct Rectangle {
  int64_t row = 0, column = 0;
  Shape shape;

  bool operator==(const Rectangle&) const = default;
};

// Copies `part` of one row-major image to (row, column) in another.
void copy_rectangle(const uint8_t* from, int64_t from_columns, const Rectangle& part, uint8_t* to,
                    int64_t to_columns, int64_t row, int64_t column, size_t pixel_bytes);

}  // namespace ringsum
