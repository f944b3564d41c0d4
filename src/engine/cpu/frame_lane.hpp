// One frame on its way through a worker: its decoder, its current segment and its invalid pixels.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/segment_decoder.hpp"
#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

// A set of pixels: the non-zero words of its bitmap, in order.
using PixelSet = std::vector<PixelWord>;

// Goes through a frame a segment at a time: `advance` reads one, and it is then taken in one of
// several forms. From a failure on, which goes to the frame's outcome, segments hold zeros.
class FrameLane {
 public:
  void start(const Plan& plan, const Kernel& kernel, EncodedFrame frame, FrameOutcome& outcome);
  void finish() { decoder_.finish(); }

  void advance(SegmentScratch& scratch);
  // The same in two steps, if the segment is stored as one block. Between them the caller expands
  // it into `scratch`.
  StoredBlock next_block();
  void accept_block(SegmentScratch& scratch, size_t written);

  // These three are for compressed frames.
  int list_lit(LitPixel* out);
  Planes planes() const { return planes_; }
  int bits() const { return bits_; }

  // Invalid pixels are 0. A raw segment is screened here, so it must be taken exactly once.
  const Halves& take_halves();
  void take_floats(float* out);

  PixelType type() const { return validity_.type; }
  Encoding encoding() const { return encoding_; }
  // Whether listing its lit pixels has paid so far. The choice changes the last bit of a result, so
  // it must depend on this frame alone.
  bool is_nearly_dark() const { return lit_allowed_ > 0; }
  const PixelSet& invalid() const { return invalid_; }

 private:
  // Returns whether the frame is still whole afterwards.
  template <class Action>
  bool attempt(Action action);
  void begin_segment();
  void screen_planes();
  void note_invalid();

  // Lanes are read side by side. Their size is no multiple of a page, so they share no cache sets.
  alignas(64) uint16_t low_[segment_bytes];
  alignas(64) uint16_t high_[segment_bytes];
  PixelWord invalid_words_[segment_bytes / 64];
  PixelWord overloaded_words_[segment_bytes / 64];
  Halves halves_{};

  // The current segment: its values if it is raw, and otherwise its planes, screened.
  const uint8_t* values_ = nullptr;
  Planes planes_{};
  int bits_ = 0;  // that the planes need
  Screen screen_{};
  int64_t first_pixel_ = 0;

  const Plan* plan_ = nullptr;
  const Kernel* kernel_ = nullptr;
  FrameOutcome* outcome_ = nullptr;
  SegmentDecoder decoder_;
  Validity validity_;
  Encoding encoding_ = Encoding::raw;
  double lit_allowed_ = 0;
  PixelSet invalid_;
};

// A segment of zeros, which nobody changes.
Planes empty_planes();

}  // namespace ringsum::cpu
