// A frame as sources hand it to engines: bytes, and what they mean.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "common/pixel_rules.hpp"

namespace ringsum {

// Engines decode these two. Sources turn everything else into `raw`, in the calling thread.
enum class Encoding : uint8_t {
  raw,             // row-major little-endian pixels
  bitshuffle_lz4,  // one chunk of HDF5 filter 32008, header included, with any block size
};

// Engines pull the bytes piece by piece, straight into cache-sized or pinned buffers.
class FrameBytes {
 public:
  virtual ~FrameBytes() = default;
  virtual size_t size() const = 0;
  // Fills `out` from `offset`; both lie within size(). Throws FrameError.
  virtual void read(size_t offset, std::span<uint8_t> out) const = 0;
  // All the bytes if they are in memory already, or null.
  virtual const uint8_t* data() const { return nullptr; }
  // The same bytes with a data() that points into the page cache, or null if they cannot be mapped.
  // Those can change while they are read, so fetch each length once, and confirm() at the end.
  virtual std::shared_ptr<const FrameBytes> mapped() const { return nullptr; }
  // Vouches for what was read through data(). Throws FrameError.
  virtual void confirm() const {}
  // Memory that this object keeps alive, so that engines can bound how many frames they hold.
  virtual size_t held_bytes() const { return 0; }
};

struct EncodedFrame {
  Encoding encoding = Encoding::raw;
  PixelFormat format;
  std::shared_ptr<const FrameBytes> bytes;
};

}  // namespace ringsum
