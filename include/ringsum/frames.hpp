// Frames that are in memory: plain pixels, or compressed as a detector or an HDF5 file has them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "ringsum/types.hpp"

namespace ringsum {

// Each is the format of the HDF5 filter of that name. `none` is row-major pixels.
enum class Codec : uint8_t { none, bitshuffle_lz4, bitshuffle_zstd, lz4, zstd, gzip, blosc, lzf };

// Little-endian pixels of other widths, which become float32 once they have been judged.
enum class WideType : uint8_t { none, uint64, int64, float64, float16 };

// Says that memory is a CUDA card's: from cudaMalloc, cudaMallocManaged or the like.
struct Card {
  int index = 0;  // as cudaSetDevice takes it
  // A cudaStream_t; null is the legacy default stream. A call first waits for the work queued
  // there, and its own has ended when it returns.
  void* stream = nullptr;
};

// In bytes, from one pixel to the next. They may be negative or 0.
struct Strides {
  int64_t row = 0;
  int64_t column = 0;
};

struct Frame {
  std::span<const std::byte> bytes{};  // a null pointer stands for a frame that is missing
  PixelType type = PixelType::uint32;
  Codec codec = Codec::none;
  // Released once the frame is done with. Without it, `bytes` must last until the call returns.
  std::shared_ptr<const void> owner{};
  // Empty, or a byte for each pixel; non-zero leaves it out of this frame. It lasts as `bytes`
  // does.
  std::span<const uint8_t> mask{};
  WideType wide = WideType::none;  // in place of `type`, for Codec::none
  // Only for Codec::none on a card, where the pixels are not row-major without gaps. `bytes` starts
  // at the first pixel, and has the size that the frame would have without them.
  std::optional<Strides> strides{};
};

struct Frames {
  Shape shape;
  int64_t count = 0;
  // Called from several threads at once, in any order, and again for a frame whose GPU failed or
  // that has thousands of overloads. A FrameError flags that frame. Any other exception ends the
  // call, which rethrows it.
  std::function<Frame(int64_t index)> get;
  // Empty, or the file.h5::/path that the frames were read from, whose file's masks, limits and
  // scaling then apply. The dataset's own pixels are not read.
  std::string described_by{};
  // If each Frame::bytes lies on a card; masks stay on the host. Unless Options::devices names
  // others, this card does all the work. Other devices get the frames through the host.
  std::optional<Card> card{};
};

}  // namespace ringsum
