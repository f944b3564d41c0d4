#include "source/images/stored_frame.hpp"

#include "common/limits.hpp"
#include "source/images/content.hpp"

namespace ringsum::images {

SampleType checked_sample(SampleType::Kind kind, int64_t bits, bool big_endian) {
  const bool is_byte = bits == 8 && kind != SampleType::floating;
  const bool is_wider = (bits == 16 || bits == 32 || bits == 64) && kind != SampleType::boolean;
  if (!is_byte && !is_wider) {
    fail("{}-bit {} pixels are not supported", bits,
         kind == SampleType::floating ? "float" : "integer");
  }
  return {kind, static_cast<uint8_t>(bits / 8), big_endian && is_wider};
}

Shape checked_shape(int64_t rows, int64_t columns) {
  if (rows <= 0 || columns <= 0) fail("an image of {} x {} has no pixels", rows, columns);
  if (rows > limits::frame_pixels / columns) {
    fail("an image of {} x {} is past the limit of {} pixels", rows, columns, limits::frame_pixels);
  }
  return {rows, columns};
}

int64_t checked_frame_count(int64_t frames) {
  if (frames <= 0) fail("the file holds no frames");
  if (frames > limits::image_file_frames) {
    fail("{} frames are past the limit of {} in one image file", frames, limits::image_file_frames);
  }
  return frames;
}

PixelType delivered_type(SampleType sample, const Meaning& meaning) {
  return meaning.makes_floats() ? PixelType::float32 : pixel_type_of(sample);
}

EncodedFrame deliver_frame(StoredFrame stored, const PixelRules& rules) {
  const Meaning& meaning = stored.meaning;
  PixelFormat format;
  format.highest_valid = meaning.saturation.value_or(format.highest_valid);
  format.dummy = meaning.dummy;
  format.flags_invalid_pixels = meaning.flags_invalid_pixels;
  const Mask* mask = meaning.mask.get();
  return frame_of_samples(stored.layout.sample, std::move(stored.bytes),
                          {format,
                           rules,
                           meaning.factor,
                           meaning.offset,
                           {meaning.mask, mask != nullptr ? mask->values.data() : nullptr}});
}

Mask deliver_mask(const StoredFrame& stored) {
  return {stored.layout.shape, nonzero_samples(stored.layout.sample, *stored.bytes,
                                               stored.meaning.factor, stored.meaning.offset)};
}

}  // namespace ringsum::images
