// Reading and LZ4 decoding alone, just as the engine does them: the limit of its speed.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "common/buffer.hpp"
#include "engine/cpu/segment_decoder.hpp"

namespace ringsum::cpu {

class Expander {
 public:
  Expander(const Kernel& kernel, int64_t pixels) : kernel_(kernel), pixels_(pixels) {}

  // Goes through the frames, best `lanes` at a time, and keeps nothing. Throws FrameError.
  void expand(std::span<const EncodedFrame> frames);

 private:
  void expand_alike(std::span<const EncodedFrame> frames);

  const Kernel& kernel_;
  int64_t pixels_;
  std::array<SegmentDecoder, lanes> decoders_;
  Buffer<SegmentScratch> scratch_{lanes};
};

}  // namespace ringsum::cpu
