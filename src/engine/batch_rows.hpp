// The bookkeeping of a batch that all engines share.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/engine.hpp"
#include "plan/plan.hpp"
#include "ringsum/error.hpp"

namespace ringsum {

// Whether a frame's result needs only sums that are linear in its pixels, which one pass gives
// while it is decoded. Otherwise an engine builds the image, and goes through it bin by bin.
bool is_linear(const Statistics& statistics);
bool is_linear(const Plan& plan);
// Whether the sums of a row of several frames are those of its frames, added up.
bool adds_linearly(const Plan& plan);

// The frames of a batch that make up one row.
struct RowFrames {
  int64_t first = 0;
  int64_t end = 0;
  double exposure = 0;  // of them all
};

RowFrames row_frames(const Batch& batch, int64_t row);

// Some of a batch's rows, as a batch. `row_ends` is filled for it.
Batch rows_of(const Plan& plan, const Batch& batch, int64_t first, int64_t end,
              std::vector<int64_t>& row_ends);

// Marks the frame as integrated until something says otherwise, or records why it cannot be had.
std::optional<EncodedFrame> open_frame(int64_t pixels,
                                       const std::function<EncodedFrame(int64_t)>& open,
                                       int64_t frame, FrameOutcome& outcome);

inline std::optional<EncodedFrame> open_frame(int64_t pixels, const Batch& batch, int64_t frame) {
  return open_frame(pixels, batch.open_frame, frame, batch.outcomes[frame]);
}

// Keeps the first failure of a frame.
void record_failure(FrameOutcome& outcome, const FrameError& error);

// What is wrong with a chunk, in the same words on every engine.
FrameError damaged_block(size_t block);
[[noreturn]] void throw_damaged_block(size_t block);
[[noreturn]] void throw_chunk_too_short();

// Fills with NaN each row that has a frame that was not integrated, and drops its chunks. Also the
// errors of reductions that have no error model.
void blank_failed_rows(const Plan& plan, const Batch& batch);

// Made by the first thread that asks, while the others wait.
template <class T>
class Lazy {
 public:
  // `make` returns a unique_ptr. If it throws, the next caller tries again.
  template <class Make>
  const T& get(Make make) const {
    const std::scoped_lock lock(mutex_);
    if (!value_) value_ = make();
    return *value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::unique_ptr<T> value_;
};

}  // namespace ringsum
