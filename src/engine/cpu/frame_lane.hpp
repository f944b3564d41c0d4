// One frame on its way through a worker: its decoder, its current segment and its invalid pixels.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/segment_decoder.hpp"
#include "engine/engine.hpp"

namespace ringsum::cpu {

// A set of pixels: the non-zero words of its bitmap, in order.
using PixelSet = std::vector<PixelWord>;

template <class Visit>
void for_each_pixel(PixelWord word, Visit visit) {
  for (; word.bits != 0; word.bits &= word.bits - 1) {
    visit(word.index * 64 + std::countr_zero(word.bits));
  }
}

// Frames that a source has decoded whole go into lanes together up to this much memory.
constexpr size_t most_held_bytes = size_t{80} << 20;

// Which of a frame's pixels count.
struct FrameRules {
  int64_t pixels = 0;
  const uint64_t* active = nullptr;  // a bit for each, padded to whole segments
  PixelRules values{};
};

// Goes through a frame a segment at a time: `advance` reads one, and it is then taken in one of
// several forms. From a failure on, which goes to the frame's outcome, segments hold zeros.
class FrameLane {
 public:
  void start(const FrameRules& rules, const Kernel& kernel, EncodedFrame frame,
             FrameOutcome& outcome);
  // Can still fail the frame.
  void finish();

  // Takes the next of the segments that were expanded ahead, or else reads one into `scratch`.
  void advance(SegmentScratch& scratch);
  // Unless some of these frames have segments left from the last time, expands as many of each as
  // fill the lanes.
  static void expand_ahead(const Kernel& kernel, std::span<FrameLane> frames,
                           SegmentScratch* scratch);

  // These three are for compressed frames. The first takes what it lists out of the segment.
  int list_lit(LitPixel* out);
  Planes planes() const { return planes_; }
  int bits() const { return bits_; }

  // Invalid pixels are 0. A raw segment is screened here, so it must be taken exactly once.
  const Halves& take_halves();
  void take_floats(float* out);

  PixelType type() const { return validity_.type; }
  Encoding encoding() const { return encoding_; }
  // Whether they can share a pass.
  bool is_like(const EncodedFrame& frame) const {
    return frame.format.type == type() && frame.encoding == encoding_;
  }
  // The low bits of its values that are left to the tiles; pixels that need more are listed. That
  // is 0 while listing all lit pixels pays, then 1 while it pays for those of over one count, and
  // then all_kept. The choice changes the last bit of a result, so it must depend on this frame
  // alone.
  int kept_bits() const { return kept_bits_; }
  static constexpr int all_kept = 2;
  // False only if no valid pixel so far is negative.
  bool may_be_negative() const { return has_top_bit_ && type() != PixelType::uint32; }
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

  // The segments that were expanded ahead, each with what expand_lz4 returned.
  SegmentScratch* ahead_ = nullptr;
  std::array<size_t, lanes> ahead_written_{};
  size_t ahead_count_ = 0;
  size_t ahead_used_ = 0;

  const uint64_t* active_ = nullptr;
  const Kernel* kernel_ = nullptr;
  FrameOutcome* outcome_ = nullptr;
  SegmentDecoder decoder_;
  Validity validity_;
  Encoding encoding_ = Encoding::raw;
  int kept_bits_ = all_kept;
  double lit_allowed_ = 0;
  bool has_top_bit_ = false;
  PixelSet invalid_;
};

// A segment of zeros, which nobody changes.
Planes empty_planes();

// Advances frames of one type in lockstep, and calls take(lane) after each. `scratch` has an
// element for each of the 16 lanes, and is theirs until the frames are finished.
template <class Take>
void advance_together(const Kernel& kernel, std::span<FrameLane> frames, SegmentScratch* scratch,
                      Take take) {
  FrameLane::expand_ahead(kernel, frames, scratch);
  const size_t share = lanes / frames.size();
  for (size_t lane = 0; lane < frames.size(); ++lane) {
    frames[lane].advance(scratch[lane * share]);
    take(lane);
  }
}

}  // namespace ringsum::cpu
