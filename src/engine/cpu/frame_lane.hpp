// One frame on its way through a worker: its reader, its current segment and its invalid pixels.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/segment_reader.hpp"
#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

// A set of pixels: the non-zero words of its bitmap, in order.
using PixelSet = std::vector<PixelWord>;

// Each `next` reads the next segment, the one that starts at `first_pixel`. From a failure on,
// which goes to the frame's outcome, segments hold zeros.
class FrameLane {
 public:
  void start(const Plan& plan, EncodedFrame frame, FrameOutcome& outcome);
  void finish() { reader_.finish(); }

  const Halves& next_halves(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch);
  // Invalid pixels are 0.
  void next_floats(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch, float* out);

  // For a compressed frame beside others. The caller expands the block, if there is one, into
  // `scratch`. `bits` grows to what the screened planes need.
  StoredBlock next_block();
  Planes next_planes(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch,
                     std::optional<size_t> written, int& bits);

  PixelType type() const { return validity_.type; }
  Encoding encoding() const { return encoding_; }
  const PixelSet& invalid() const { return invalid_; }

 private:
  // Returns whether the frame is still whole afterwards.
  template <class Action>
  bool attempt(Action action);
  Screen screen_at(int64_t first_pixel);
  void note_invalid(const Screen& screen, int64_t first_pixel);

  // Lanes are read side by side. Their size is no multiple of a page, so they share no cache sets.
  alignas(64) uint16_t low_[segment_bytes];
  alignas(64) uint16_t high_[segment_bytes];
  PixelWord invalid_words_[segment_bytes / 64];
  Halves halves_{};

  const Plan* plan_ = nullptr;
  FrameOutcome* outcome_ = nullptr;
  SegmentReader reader_;
  Validity validity_;
  Encoding encoding_ = Encoding::raw;
  PixelSet invalid_;
};

// A segment of zeros, which nobody changes.
Planes empty_planes();

}  // namespace ringsum::cpu
