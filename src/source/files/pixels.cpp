#include "source/files/pixels.hpp"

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

PixelFormat narrowed(PixelFormat format, const PixelFormat& stated) {
  if (format.judged) return format;
  format.lowest_valid = std::max(format.lowest_valid, stated.lowest_valid);
  format.highest_valid = std::min(format.highest_valid, stated.highest_valid);
  if (format.bits == 0 || (stated.bits > 0 && stated.bits < format.bits)) format.bits = stated.bits;
  if (!format.dummy) format.dummy = stated.dummy;
  format.flags_invalid_pixels |= stated.flags_invalid_pixels;
  return format;
}

PooledBuffer to_valid_floats(const EncodedFrame& frame, Shape shape, const PixelRules& rules) {
  PooledBuffer scratch;
  return to_valid_floats(raw_pixels(frame, shape, scratch), shape.pixels(), frame.format, rules);
}

EncodedFrame judged_frame(PooledBuffer floats) {
  return {Encoding::raw,
          {.type = PixelType::float32, .judged = true},
          to_frame_bytes(std::move(floats))};
}

void copy_rectangle(const uint8_t* from, int64_t from_columns, const Rectangle& part, uint8_t* to,
                    int64_t to_columns, int64_t y, int64_t x, size_t pixel_bytes) {
  for (int64_t i = 0; i < part.shape.rows; ++i) {
    std::memcpy(to + ((y + i) * to_columns + x) * pixel_bytes,
                from + ((part.y + i) * from_columns + part.x) * pixel_bytes,
                part.shape.columns * pixel_bytes);
  }
}

}  // namespace ringsum
