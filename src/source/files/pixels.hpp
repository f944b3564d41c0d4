// Pixels in memory: decoding a whole frame, changing its type and copying parts of it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "codec/encoded_frame.hpp"
#include "codec/pooled_buffer.hpp"
#include "common/image.hpp"

namespace ringsum {

// The frame's raw pixels, which lie in the frame or else in `scratch`. Throws FrameError.
const uint8_t* raw_pixels(const EncodedFrame& frame, Shape shape, PooledBuffer& scratch);

// All that decides what a stored value means. Whatever converts pixels must judge them by it first.
struct ValidityRules {
  PixelFormat format{};  // its type means nothing
  PixelRules rules{};
  bool are_counts = true;  // if not, the detector's limits say nothing of them
  bool is_scaled = false;  // by a dataset that is made from these frames, whose word is the last
};

// `format`, less the values that `stated` excludes.
PixelFormat narrowed(PixelFormat format, const PixelFormat& stated);

// Invalid pixels become NaN, and overloads infinity: see PixelFormat::judged.
template <class Pixel>
PooledBuffer to_valid_floats(const uint8_t* pixels, int64_t count, const PixelFormat& format,
                             const PixelRules& rules) {
  // No rule touches a value between these.
  const double low = std::fmax(format.lowest_valid, 0);
  const double high = format.dummy || rules.dummy
                          ? -1
                          : std::min({format.highest_valid, full_scale<Pixel>(format) - 3, 0x1p31});
  PooledBuffer floats(count * sizeof(float));
  for (int64_t i = 0; i < count; ++i) {
    Pixel pixel;
    std::memcpy(&pixel, pixels + i * sizeof pixel, sizeof pixel);
    auto value = static_cast<float>(pixel);
    if (const auto number = static_cast<double>(pixel); !(number >= low && number <= high)) {
      const PixelState state = judge_pixel(pixel, format, rules);
      if (state == PixelState::overload) {
        value = std::numeric_limits<float>::infinity();
      } else if (state == PixelState::invalid || std::isinf(value)) {
        value = std::numeric_limits<float>::quiet_NaN();
      }
    }
    std::memcpy(floats.data() + i * sizeof value, &value, sizeof value);
  }
  return floats;
}

// The same, for pixels of `format.type`.
PooledBuffer to_valid_floats(const uint8_t* pixels, int64_t count, const PixelFormat& format,
                             const PixelRules& rules);
// The same, for a frame. Throws FrameError.
PooledBuffer to_valid_floats(const EncodedFrame& frame, Shape shape, const PixelRules& rules);

inline std::span<float> floats_in(const PooledBuffer& buffer) {
  return {reinterpret_cast<float*>(buffer.data()), buffer.size() / sizeof(float)};
}

// A frame of what to_valid_floats made.
EncodedFrame judged_frame(PooledBuffer floats);

struct Rectangle {
  int64_t row = 0, column = 0;
  Shape shape;

  bool operator==(const Rectangle&) const = default;
};

// Copies `part` of one row-major image to (row, column) in another.
void copy_rectangle(const uint8_t* from, int64_t from_columns, const Rectangle& part, uint8_t* to,
                    int64_t to_columns, int64_t row, int64_t column, size_t pixel_bytes);

}  // namespace ringsum
