// Each pixel's sum, maximum or spread over a stack of frames, on the CPU.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "common/buffer.hpp"
#include "engine/engine.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

enum class PixelTotal { sum, maximum, squared_deviations };

struct PixelJob {
  Shape shape;
  int64_t frames = 0;
  // Called from many threads, and maybe more than once for a frame. Throws FrameError.
  std::function<EncodedFrame(int64_t)> open_frame{};
  Mask mask{};  // may be empty
  PixelRules rules{};
  PixelTotal total = PixelTotal::sum;
  std::string kernel{};  // empty for the fastest
  int threads = 1;
  // Called from the calling thread, with the frames done. What it throws ends the job.
  std::function<void(int64_t)> progress{};
};

// Over the frames in which each pixel is valid. Both arrays are padded at the end.
struct PixelTotals {
  Buffer<double> values;  // anything where the count is 0
  Buffer<int32_t> counts;
  std::map<int64_t, FrameOutcome> failures{};  // by frame; these are left out whole
  int64_t overloads = 0;                       // over all the other frames
};

// The bits do not depend on the threads: sums of integers are exact, and all else takes the frames
// in order. A frame that proves damaged part of the way through costs a second pass over the stack.
PixelTotals total_pixels(const PixelJob& job);

}  // namespace ringsum
