// The bookkeeping of a batch that all engines share.
#pragma once

#include <cstdint>
#include <optional>

#include "common/error.hpp"
#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum {

// Whether each result needs only sums that are linear in the pixels, which one pass gives while the
// frame is decoded. Otherwise an engine builds the image, and then goes through it bin by bin.
bool is_single_pass(const Recipe& recipe);

// The frames of a batch that make up one row.
struct RowFrames {
  int64_t first = 0;
  int64_t end = 0;
  double exposure = 0;  // of them all
};

int64_t row_count(const Plan& plan, const Batch& batch);
RowFrames row_frames(const Plan& plan, const Batch& batch, int64_t row);

// Marks the frame as integrated until something says otherwise, or records why it cannot be had.
std::optional<EncodedFrame> open_frame(const Plan& plan, const Batch& batch, int64_t frame);

// Keeps the first failure of a frame.
void record_failure(FrameOutcome& outcome, const FrameError& error);

// Fills with NaN each row that has a frame that was not integrated.
void blank_failed_rows(const Plan& plan, const Batch& batch);

}  // namespace ringsum
