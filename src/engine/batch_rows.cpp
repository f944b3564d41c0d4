#include "engine/batch_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "engine/error_rules.hpp"

namespace ringsum {

bool is_linear(const Statistics& statistics) {
  return statistics.errors != ErrorModel::azimuthal && !statistics.sigma_clip &&
         !statistics.percentile;
}

bool is_linear(const Plan& plan) {
  return std::ranges::all_of(plan.reductions,
                             [](const Reduction& one) { return is_linear(one.statistics); });
}

// pyFAI's floor under each pixel's variance does not add up.
bool adds_linearly(const Plan& plan) {
  return is_linear(plan) && !(plan.pixel_rules.like_pyfai && has_poisson_errors(plan));
}

RowFrames row_frames(const Batch& batch, int64_t row) {
  RowFrames frames{batch.first_frame(row), batch.first_frame(row + 1)};
  for (int64_t frame = frames.first; frame < frames.end; ++frame) {
    frames.exposure += batch.exposures[frame];
  }
  return frames;
}

Batch rows_of(const Plan& plan, const Batch& batch, int64_t first, int64_t end,
              std::vector<int64_t>& row_ends) {
  const int64_t first_frame = batch.first_frame(first);
  const int64_t frames = batch.first_frame(end) - first_frame;
  const auto rows = [&](auto all, int64_t width) {
    return all.empty() ? all : all.subspan(first * width, (end - first) * width);
  };
  row_ends.clear();
  for (const int64_t row_end : rows(batch.row_ends, 1)) row_ends.push_back(row_end - first_frame);
  return {[&batch, first_frame](int64_t frame) { return batch.open_frame(first_frame + frame); },
          batch.exposures.subspan(first_frame, frames),
          batch.outcomes.subspan(first_frame, frames),
          rows(batch.intensity, plan.bins()),
          rows(batch.errors, plan.bins()),
          row_ends,
          rows(batch.sums, plan.bins()),
          rows(batch.variances, plan.pixels()),
          batch.has_pieces,
          rows(batch.chunks, std::ssize(plan.reductions)),
          batch.threads};
}

std::optional<EncodedFrame> open_frame(int64_t pixels,
                                       const std::function<EncodedFrame(int64_t)>& open,
                                       int64_t frame, FrameOutcome& outcome) {
  outcome = {FrameStatus::integrated, 0, {}};
  try {
    EncodedFrame opened = open(frame);
    const size_t expected = pixels * pixel_bytes(opened.format.type);
    if (opened.encoding == Encoding::raw && opened.bytes->size() != expected) {
      throw FrameError(FrameStatus::damaged, fmt::format("the frame holds {} bytes, not {}",
                                                         opened.bytes->size(), expected));
    }
    return opened;
  } catch (const FrameError& error) {
    record_failure(outcome, error);
    return std::nullopt;
  }
}

void record_failure(FrameOutcome& outcome, const FrameError& error) {
  if (outcome.status == FrameStatus::integrated) outcome = {error.status(), 0, error.what()};
}

FrameError damaged_block(size_t block) {
  return {FrameStatus::damaged,
          fmt::format("LZ4 block {} of the bitshuffle chunk is damaged", block)};
}

void throw_damaged_block(size_t block) { throw damaged_block(block); }

void throw_chunk_too_short() {
  throw FrameError(FrameStatus::damaged, "the bitshuffle chunk ends too early");
}

void blank_failed_rows(const Plan& plan, const Batch& batch) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const auto fill = [](auto values, int64_t first, int64_t count, auto value) {
    if (!values.empty()) std::fill_n(&values[first], count, value);
  };
  const int64_t bins = plan.bins();
  for (int64_t row = 0; row < batch.rows(); ++row) {
    for (const Reduction& one : plan.reductions) {
      if (!one.has_errors()) fill(batch.errors, row * bins + one.first_bin, one.bins(), nan);
    }
    const auto frames = batch.outcomes.begin();
    if (std::all_of(
            frames + batch.first_frame(row), frames + batch.first_frame(row + 1),
            [](const FrameOutcome& one) { return one.status == FrameStatus::integrated; })) {
      continue;
    }
    fill(batch.intensity, row * bins, bins, nan);
    fill(batch.errors, row * bins, bins, nan);
    fill(batch.sums, row * bins, bins, BinSums{nan, nan, nan, nan, nan, nan});
    const size_t reductions = batch.chunks.empty() ? 0 : plan.reductions.size();
    for (RowChunks& chunks : batch.chunks.subspan(row * reductions, reductions)) {
      chunks = {chunks.is_wanted};
    }
  }
}

}  // namespace ringsum
