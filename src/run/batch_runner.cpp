#include "run/batch_runner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/error.hpp"
#include "engine/batch_rows.hpp"

namespace ringsum {
namespace {

const char* monitor_fault(double monitor) {
  if (std::isnan(monitor)) return "its monitor is NaN or absent";
  if (std::isinf(monitor)) return "its monitor is infinite";
  if (monitor == 0) return "its monitor is 0";
  return "its monitor, times --normalization, is negative or out of range";
}

EncodedFrame open_frame(const Job& job, int64_t frame, const PixelRules& rules) {
  // Opened first: where a file is missing, so is its monitor, and the file is the cause.
  EncodedFrame encoded = job.source->open_frame(job.number(frame), rules);
  if (!job.exposure(frame)) {
    throw FrameError(FrameStatus::bad_monitor, monitor_fault(job.monitor(frame)));
  }
  return encoded;
}

}  // namespace

std::optional<Rows> BatchRunner::run(const Job& job, RowShape shape, RowRange rows, Worker& worker,
                                     const Abandon& abandon) {
  const int64_t first_frame = job.grouping.first_frame(rows.first);
  const int64_t frames = job.grouping.first_frame(rows.first + rows.count) - first_frame;
  exposures_.resize(frames);
  for (int64_t frame = 0; frame < frames; ++frame) {
    exposures_[frame] = job.exposure(first_frame + frame).value_or(1);
  }
  row_ends_.clear();
  for (int64_t row = 1; job.grouping.frames_per_row > 1 && row <= rows.count; ++row) {
    row_ends_.push_back(job.grouping.first_frame(rows.first + row) - first_frame);
  }
  outcomes_.assign(frames, {});
  intensity_.resize(rows.count * shape.bins);
  errors_.resize(shape.has_errors ? intensity_.size() : 0);
  formats_.resize(frames);

  const PixelRules rules = shape.plan != nullptr ? shape.plan->recipe.pixel_rules() : PixelRules{};
  bool abandoned = false;
  const auto open_unless_abandoned = [&](int64_t frame) {
    abandoned = abandoned || abandon(double(frame) / double(frames));
    if (abandoned) throw FrameError(FrameStatus::not_yet_done, "the batch was abandoned");
    EncodedFrame opened = open_frame(job, first_frame + frame, rules);
    formats_[frame] = opened.format;
    return opened;
  };
  const Batch batch{.open_frame = open_unless_abandoned,
                    .exposures = exposures_,
                    .outcomes = outcomes_,
                    .intensity = intensity_,
                    .errors = errors_,
                    .row_ends = row_ends_};
  worker.integrate(batch);
  if (abandoned) return std::nullopt;
  if (std::ranges::count(outcomes_, FrameStatus::not_yet_done, &FrameOutcome::status) > 0) {
    throw RunError(fmt::format("an engine skipped part of the batch at frame {}", first_frame));
  }
  if (shape.plan != nullptr && shape.plan->recipe.overloads == Overloads::flag) {
    flag_saturated(job, *shape.plan, first_frame);
    blank_failed_rows(*shape.plan, batch);
  }
  return results(rows);
}

void BatchRunner::flag_saturated(const Job& job, const Plan& plan, int64_t first_frame) {
  if (!saturation_) saturation_ = std::make_unique<SaturationCheck>(plan);
  for (int64_t frame = 0; frame < std::ssize(outcomes_); ++frame) {
    FrameOutcome& outcome = outcomes_[frame];
    if (outcome.status != FrameStatus::integrated) continue;
    try {
      outcome.cause = saturation_->judge(outcome, formats_[frame], [&] {
        return open_frame(job, first_frame + frame, plan.recipe.pixel_rules());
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
  return {rows.first, rows.count,      intensity_, errors_,
          statuses_,  invalid_pixels_, causes_,    overloads_};
}

}  // namespace ringsum
