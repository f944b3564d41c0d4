#include "engine/batch_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace ringsum {

bool is_single_pass(const Recipe& recipe) {
  const Statistics& statistics = recipe.statistics;
  return recipe.frames_per_row == 1 && statistics.errors != ErrorModel::azimuthal &&
         !statistics.sigma_clip && !statistics.percentile;
}

int64_t row_count(const Plan& plan, const Batch& batch) {
  const int64_t frames = std::ssize(batch.outcomes);
  return frames == 0 ? 0 : (frames - 1) / plan.recipe.frames_per_row + 1;
}

RowFrames row_frames(const Plan& plan, const Batch& batch, int64_t row) {
  RowFrames frames;
  frames.first = row * plan.recipe.frames_per_row;
  frames.end = std::min<int64_t>(frames.first + plan.recipe.frames_per_row, batch.outcomes.size());
  for (int64_t frame = frames.first; frame < frames.end; ++frame) {
    frames.exposure += batch.exposures[frame];
  }
  return frames;
}

std::optional<EncodedFrame> open_frame(const Plan& plan, const Batch& batch, int64_t frame) {
  batch.outcomes[frame] = {FrameStatus::integrated, 0, {}};
  try {
    EncodedFrame opened = batch.open_frame(frame);
    const size_t expected = plan.pixels() * pixel_bytes(opened.format.type);
    if (opened.encoding == Encoding::raw && opened.bytes->size() != expected) {
      throw FrameError(FrameStatus::damaged, fmt::format("the frame holds {} bytes, not {}",
                                                         opened.bytes->size(), expected));
    }
    return opened;
  } catch (const FrameError& error) {
    record_failure(batch.outcomes[frame], error);
    return std::nullopt;
  }
}

void record_failure(FrameOutcome& outcome, const FrameError& error) {
  if (outcome.status == FrameStatus::integrated) outcome = {error.status(), 0, error.what()};
}

void blank_failed_rows(const Plan& plan, const Batch& batch) {
  for (size_t frame = 0; frame < batch.outcomes.size(); ++frame) {
    if (batch.outcomes[frame].status == FrameStatus::integrated) continue;
    const int64_t first = frame / plan.recipe.frames_per_row * plan.bins();
    for (const std::span<float> values : {batch.intensity, batch.errors}) {
      if (values.empty()) continue;
      std::fill_n(&values[first], plan.bins(), std::numeric_limits<float>::quiet_NaN());
    }
  }
}

}  // namespace ringsum
