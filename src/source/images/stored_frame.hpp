// A frame as a file stores it, and its conversion to what engines take.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "codec/samples.hpp"
#include "common/image.hpp"

namespace ringsum::images {

// Throws FrameError for a width that no supported type has.
SampleType checked_sample(SampleType::Kind kind, int64_t bits, bool big_endian);
// These throw FrameError for sizes that are empty or past the limits.
Shape checked_shape(int64_t rows, int64_t columns);
int64_t checked_frame_count(int64_t frames);

struct Layout {
  Shape shape;
  SampleType sample;
  int64_t raster = 1;  // see ImageInfo

  size_t bytes() const { return shape.pixels() * sample.bytes; }
};

// What a header says of the stored values.
struct Meaning {
  std::optional<double> saturation{};  // the highest valid one
  std::optional<Dummy> dummy{};
  bool flags_invalid_pixels = false;
  double factor = 1, offset = 0;       // a count is stored x factor + offset
  std::shared_ptr<const Mask> mask{};  // of the frame's shape

  bool is_scaled() const { return factor != 1 || offset != 0; }
  bool makes_floats() const { return is_scaled() || mask; }
};

struct StoredFrame {
  Layout layout;
  std::shared_ptr<const FrameBytes> bytes;  // layout.bytes() of them, row-major
  Meaning meaning{};
};

PixelType delivered_type(SampleType sample, const Meaning& meaning);

EncodedFrame deliver_frame(StoredFrame stored, const PixelRules& rules);
Mask deliver_mask(const StoredFrame& stored);

}  // namespace ringsum::images
