// What the fuzz targets of the image readers share.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "ringsum/error.hpp"
#include "source/images/decoder.hpp"

namespace ringsum::images {

// The path of a file in memory, which each call overwrites.
inline std::string as_file(const uint8_t* data, size_t size) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 || pwrite(descriptor, data, size, 0) != ssize_t(size)) abort();
  return "/proc/self/fd/" + std::to_string(descriptor);
}

inline void read_frame(const ImageFile& image, int64_t index) try {
  const size_t pixels = image.info().shape.pixels();
  const EncodedFrame frame = image.open_frame(index, {});
  std::vector<uint8_t> bytes(pixels * pixel_bytes(frame.format.type));
  if (frame.bytes->size() != bytes.size()) abort();
  frame.bytes->read(0, bytes);
  if (image.read_mask(index).values.size() != pixels) abort();
  image.header_values(index);
} catch (const FrameError&) {
  return;
}

// Any input may be refused, but only with a FrameError.
template <class Open>
int fuzz_format(const Open& open, const uint8_t* data, size_t size) try {
  const std::string file = as_file(data, size);
  const auto image = open(file, *Content::open(file));
  const ImageInfo& info = image->info();
  if (info.shape.pixels() > 1 << 18) return 0;  // larger ones are only slower
  for (int64_t index = 0; index < std::min<int64_t>(info.frames - 1, 3); ++index) {
    read_frame(*image, index);
  }
  read_frame(*image, info.frames - 1);
  return 0;
} catch (const FrameError&) {
  return 0;
}

}  // namespace ringsum::images
