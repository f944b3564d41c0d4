// Pixels as files store them, and their conversion to a type that engines take.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "codec/pooled_buffer.hpp"

namespace ringsum {

// How one pixel is stored.
struct SampleType {
  enum Kind : uint8_t { unsigned_integer, signed_integer, floating, boolean };

  Kind kind = unsigned_integer;
  uint8_t bytes = 1;  // 1, 2, 4 or 8, and not 1 if floating
  bool big_endian = false;
};

// Such as "uint16" or "bool", whatever the byte order.
std::string type_name(SampleType type);
// Half floats and 64-bit samples become float32.
PixelType pixel_type_of(SampleType type);
// Whether engines take such samples as they are.
bool is_pixel_type(SampleType type);

// What stored values mean. A conversion that would hide them judges them by this first.
struct Conversion {
  PixelFormat format{};  // its type means nothing
  PixelRules rules{};
  double factor = 1, offset = 0;          // a count is stored x factor + offset
  std::shared_ptr<const uint8_t> mask{};  // null, or a byte for each pixel; non-zero is invalid
};

// A `raw` frame, whose pixels are converted piece by piece as they are read.
EncodedFrame frame_of_samples(SampleType type, std::shared_ptr<const FrameBytes> samples,
                              Conversion conversion);

// Pixels of `format.type` as floats, with NaN and infinity as in PixelFormat::judged.
PooledBuffer to_valid_floats(const uint8_t* pixels, int64_t count, const PixelFormat& format,
                             const PixelRules& rules);

// Throws FrameError.
std::vector<double> samples_as_doubles(SampleType type, const FrameBytes& samples);

// For each sample, 1 if sample x factor + offset is not zero, and else 0. Throws FrameError.
std::vector<uint8_t> nonzero_samples(SampleType type, const FrameBytes& samples, double factor = 1,
                                     double offset = 0);

}  // namespace ringsum
