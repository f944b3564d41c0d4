// Adds frames up pixel by pixel, on any number of threads, for mean images and for summed rows.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "common/buffer.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "engine/pixel_totals.hpp"

namespace ringsum::cpu {

struct FrameStack {
  int64_t frames = 0;
  // Called from all the threads, and maybe twice for a frame. Throws FrameError.
  std::function<EncodedFrame(int64_t)> open_frame;
  // Called once for each frame, by one thread at a time.
  std::function<void(int64_t, FrameOutcome&)> report;
  int threads = 1;
  // For each frame, or empty. They are whole numbers so that they add up alike in any order.
  std::span<const int64_t> exposures{};
  // As PixelJob's.
  std::function<void(int64_t)> progress{};
};

// For each pixel, and padded at the end.
struct AddedPixels {
  Buffer<double> values;
  // Of the frames in which it is valid. A sum's only go down from 0, for those in which it is not.
  Buffer<int32_t> counts;
  Buffer<double> means;           // for squared deviations
  Buffer<int64_t> lost_exposure;  // of a sum's frames in which it is invalid
};

// The bits do not depend on the threads: sums of integers are exact, and all else takes the frames
// in order.
class FrameAdder {
 public:
  FrameAdder(const FrameRules& rules, const Kernel& kernel, PixelTotal total);
  ~FrameAdder();

  // Adds to what `image` holds. Returns false if a frame failed after some of it had been added.
  bool add(const FrameStack& stack);

  AddedPixels image;

 private:
  class GroupAdder;
  struct Pass;

  const FrameRules rules_;
  const Kernel& kernel_;
  const PixelTotal total_;
  std::vector<std::unique_ptr<GroupAdder>> adders_;  // for each thread
};

}  // namespace ringsum::cpu
