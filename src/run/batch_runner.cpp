#include "run/batch_runner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <utility>

#include "engine/batch_rows.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

EncodedFrame open_frame(const Job& job, int64_t frame, const PixelRules& rules) {
  // Opened first: where a file is missing, so is its monitor, and the file is the cause.
  EncodedFrame encoded = job.source->open_frame(job.number(frame), rules);
  if (!job.exposure(frame)) {
    throw FrameError(FrameStatus::bad_monitor, job.monitor_fault(frame));
  }
  if (!job.lacks_geometry.empty() && job.lacks_geometry[frame]) {
    throw FrameError(
        FrameStatus::bad_monitor,
        "its geometry is unknown: a motor, wavelength or angle is absent or of no use");
  }
  return encoded;
}

}  // namespace

std::optional<Rows> BatchRunner::run(const Job& job, RowRange rows, Worker& worker, bool wants_sums,
                                     const std::function<bool()>& is_abandoned,
                                     const std::vector<bool>& wanted_chunks, int threads) {
  const int64_t first_frame = job.grouping.first_frame(rows.first);
  const int64_t frames = job.grouping.first_frame(rows.first + rows.count) - first_frame;
  row_ends_.clear();
  for (int64_t row = 1; job.grouping.sums_frames() && row <= rows.count; ++row) {
    row_ends_.push_back(job.grouping.first_frame(rows.first + row) - first_frame);
  }
  sums_.resize(wants_sums ? rows.count * plan_.bins() : 0);
  const size_t values = wants_sums ? 0 : rows.count * plan_.bins();
  const size_t errors = plan_.has_errors() ? values : 0;
  if (floats_.size() < values + errors) floats_ = Buffer<float>(values + errors);
  intensity_ = {floats_.data(), values};
  errors_ = {floats_.data() + values, errors};
  chunks_.clear();
  for (int64_t row = 0; row < rows.count && !wanted_chunks.empty(); ++row) {
    for (const bool is_wanted : wanted_chunks) chunks_.push_back({is_wanted});
  }
  if (!integrate(job, first_frame, frames, false, threads, worker, is_abandoned))
    return std::nullopt;
  return results(rows);
}

std::optional<Rows> BatchRunner::run_pieces(const Job& job, std::span<const RowPiece> pieces,
                                            Worker& worker,
                                            const std::function<bool()>& is_abandoned) {
  const int64_t first_frame = pieces.front().first_frame;
  row_ends_.clear();
  for (const RowPiece& piece : pieces) row_ends_.push_back(piece.end_frame - first_frame);
  sums_.resize(pieces.size() * plan_.bins());
  intensity_ = errors_ = {};
  chunks_.clear();
  if (!integrate(job, first_frame, row_ends_.back(), true, 1, worker, is_abandoned)) {
    return std::nullopt;
  }
  return results({});
}

bool BatchRunner::integrate(const Job& job, int64_t first_frame, int64_t frames, bool has_pieces,
                            int threads, Worker& worker,
                            const std::function<bool()>& is_abandoned) {
  exposures_.resize(frames);
  for (int64_t frame = 0; frame < frames; ++frame) {
    exposures_[frame] = job.exposure(first_frame + frame).value_or(1);
  }
  outcomes_.assign(frames, {});
  formats_.resize(frames);

  std::atomic<bool> abandoned = false;
  const auto open_unless_abandoned = [&](int64_t frame) {
    if (is_abandoned()) abandoned = true;
    if (abandoned) throw FrameError(FrameStatus::not_yet_done, "the batch was abandoned");
    EncodedFrame opened = open_frame(job, first_frame + frame, plan_.pixel_rules);
    formats_[frame] = opened.format;
    return opened;
  };
  const Batch batch = {.open_frame = open_unless_abandoned,
                       .exposures = exposures_,
                       .outcomes = outcomes_,
                       .intensity = intensity_,
                       .errors = errors_,
                       .row_ends = row_ends_,
                       .sums = sums_,
                       .has_pieces = has_pieces,
                       .chunks = chunks_,
                       .threads = threads};
  worker.integrate(batch);
  if (abandoned) return false;
  if (std::ranges::count(outcomes_, FrameStatus::not_yet_done, &FrameOutcome::status) > 0) {
    throw RunError(fmt::format("an engine skipped part of the batch at frame {}", first_frame));
  }
  if (plan_.flags_saturation) {
    flag_saturated(job, first_frame);
    blank_failed_rows(plan_, batch);
  }
  if (job.options().skip_flagged) {
    for (int64_t row = 0; row < std::ssize(row_ends_); ++row) {
      redo_without_flagged(job, first_frame, batch, row, worker);
    }
  }
  return !abandoned;
}

// Damage and saturation show only once a frame has been added, so the row is made again.
void BatchRunner::redo_without_flagged(const Job& job, int64_t first_frame, const Batch& batch,
                                       int64_t row, Worker& worker) {
  const RowFrames all = row_frames(batch, row);
  const auto part = [&](auto values) {
    return values.empty() ? values : values.subspan(row * plan_.bins(), plan_.bins());
  };
  // Only a whole row can share its exposure out anew.
  const bool keeps_exposures =
      job.has_monitor() ||
      all.end - all.first < job.grouping.frames_in(job.grouping.row_of(first_frame + all.first));
  // A frame can also fail the second time that it is read.
  for (int64_t tried = all.end - all.first;;) {
    std::vector<int64_t> kept;
    for (int64_t frame = all.first; frame < all.end; ++frame) {
      if (outcomes_[frame].status == FrameStatus::integrated) kept.push_back(frame);
    }
    const int64_t count = std::ssize(kept);
    if (count == 0 || count == std::exchange(tried, count)) return;

    std::vector<double> exposures(count);
    std::ranges::transform(kept, exposures.begin(), [&](int64_t frame) {
      return keeps_exposures ? exposures_[frame] : job.options().normalization / double(count);
    });
    std::vector<FrameOutcome> outcomes(count);
    // It comes back as floats, as the worker would otherwise reuse the bytes of the other rows.
    const size_t reductions = chunks_.size() / batch.rows();
    std::ranges::fill(batch.chunks.subspan(row * reductions, reductions), RowChunks());
    worker.integrate({[&](int64_t at) { return batch.open_frame(kept[at]); },
                      exposures,
                      outcomes,
                      part(batch.intensity),
                      part(batch.errors),
                      std::span(&count, 1),
                      part(batch.sums),
                      {},
                      batch.has_pieces,
                      {},
                      batch.threads});
    for (int64_t at = 0; at < count; ++at) {
      if (outcomes[at].status != FrameStatus::integrated) outcomes_[kept[at]] = outcomes[at];
      outcomes_[kept[at]].may_be_negative = outcomes[at].may_be_negative;
    }
  }
}

void BatchRunner::flag_saturated(const Job& job, int64_t first_frame) {
  for (int64_t frame = 0; frame < std::ssize(outcomes_); ++frame) {
    FrameOutcome& outcome = outcomes_[frame];
    if (outcome.status != FrameStatus::integrated) continue;
    try {
      outcome.cause = saturation_.judge(outcome, formats_[frame], [&] {
        return open_frame(job, first_frame + frame, plan_.pixel_rules);
      });
      if (!outcome.cause.empty()) outcome.status = FrameStatus::saturated;
    } catch (const FrameError& error) {
      record_failure(outcome, error);
    }
  }
}

Rows BatchRunner::results(RowRange rows) {
  statuses_.resize(outcomes_.size());
  invalid_pixels_.assign(outcomes_.size(), 0);
  overloads_.resize(outcomes_.size());
  causes_.clear();
  for (size_t frame = 0; frame < outcomes_.size(); ++frame) {
    const FrameOutcome& outcome = outcomes_[frame];
    statuses_[frame] = outcome.status;
    const bool was_read =
        outcome.status == FrameStatus::integrated || outcome.status == FrameStatus::saturated;
    overloads_[frame] = was_read ? static_cast<int32_t>(outcome.overloads) : 0;
    if (outcome.status == FrameStatus::integrated) {
      invalid_pixels_[frame] = static_cast<int32_t>(outcome.invalid_pixels);
    } else {
      causes_.resize(outcomes_.size());
      causes_[frame] = outcome.cause;
    }
  }
  return {rows.first,      rows.count, intensity_, errors_, statuses_,
          invalid_pixels_, causes_,    overloads_, chunks_};
}

}  // namespace ringsum
