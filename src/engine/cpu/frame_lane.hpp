// One frame on its way through a worker: its reader, its current segment and its invalid pixels.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/segment_reader.hpp"
#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

// A set of pixels: the non-zero words of its bitmap, in order.
struct PixelWord {
  int64_t index;
  uint64_t bits;
};
using PixelSet = std::vector<PixelWord>;

class FrameLane {
 public:
  void start(const Plan& plan, EncodedFrame frame, FrameOutcome& outcome);

  // Decodes the segment that starts at `first_pixel`, the next one. From a failure on, which goes
  // to the frame's outcome, segments hold zeros.
  const Halves& next(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch);

  // Likewise, as floats in pixel order. Invalid pixels are 0.
  void next_floats(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch, float* out);

  void finish() { reader_.finish(); }

  PixelType type() const { return validity_.type; }
  Order order() const { return order_; }
  const PixelSet& invalid() const { return invalid_; }

 private:
  void note_invalid(int64_t first_pixel);

  // Lanes are read side by side. Their size is no multiple of a page, so they share no cache sets.
  alignas(64) uint16_t low_[segment_bytes];
  alignas(64) uint16_t high_[segment_bytes];
  alignas(64) uint64_t invalid_bits_[segment_bytes / 64];
  Halves halves_{};

  const Plan* plan_ = nullptr;
  FrameOutcome* outcome_ = nullptr;
  SegmentReader reader_;
  Validity validity_;
  Order order_ = Order::natural;
  PixelSet invalid_;
};

}  // namespace ringsum::cpu
