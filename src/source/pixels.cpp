#include "source/pixels.hpp"

#include <cstring>
#include <limits>

#include "codec/bitshuffle.hpp"

namespace ringsum {

const uint8_t* raw_pixels(const EncodedFrame& frame, Shape shape, PooledBuffer& scratch) {
  const uint8_t* stored = frame.bytes->data();
  if (stored == nullptr) {
    scratch = PooledBuffer(frame.bytes->size());
    frame.bytes->read(0, scratch.span());
    stored = scratch.data();
  }
  if (frame.encoding == Encoding::raw) return stored;
  const int width = pixel_bytes(frame.format.type);
  PooledBuffer pixels(shape.pixels() * width);
  decode_bitshuffle_lz4({stored, frame.bytes->size()}, width, pixels.span());
  scratch = std::move(pixels);
  return scratch.data();
}

PooledBuffer to_valid_floats(const uint8_t* pixels, int64_t count, const PixelFormat& format,
                             const PixelRules& rules) {
  PooledBuffer floats(count * sizeof(float));
  visit_pixel_type(format.type, [&]<class Pixel>(Pixel pixel) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(&pixel, pixels + i * sizeof pixel, sizeof pixel);
      const PixelState state = judge_pixel(pixel, format, rules);
      const float value = state == PixelState::valid      ? float(pixel)
                          : state == PixelState::overload ? std::numeric_limits<float>::infinity()
                                                          : std::numeric_limits<float>::quiet_NaN();
      std::memcpy(floats.data() + i * sizeof value, &value, sizeof value);
    }
  });
  return floats;
}

void copy_rectangle(const uint8_t* from, int64_t from_columns, const Rectangle& part, uint8_t* to,
                    int64_t to_columns, int64_t row, int64_t column, size_t pixel_bytes) {
  for (int64_t i = 0; i < part.shape.rows; ++i) {
    std::memcpy(to + ((row + i) * to_columns + column) * pixel_bytes,
                from + ((part.row + i) * from_columns + part.column) * pixel_bytes,
                part.shape.columns * pixel_bytes);
  }
}

}  // namespace ringsum
