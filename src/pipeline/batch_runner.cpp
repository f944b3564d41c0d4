#include "pipeline/batch_runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/error.hpp"

namespace ringsum {
namespace {

Failure failure_of(const Job& job, int64_t frame, const FrameOutcome& outcome) {
  const FrameOrigin origin = job.source->origin(job.number(frame));
  const SourcePart& part = job.source->parts()[origin.part];
  Failure failure;
  failure.status = outcome.status;
  failure.cause = outcome.cause;
  failure.file = part.file;
  failure.dataset = part.dataset;
  failure.first_number = failure.last_number = job.number(frame);
  failure.first_index = failure.last_index = origin.index;
  return failure;
}

const char* monitor_fault(double monitor) {
  if (std::isnan(monitor)) return "its monitor is NaN or absent";
  if (std::isinf(monitor)) return "its monitor is infinite";
  if (monitor == 0) return "its monitor is 0";
  return "its monitor, times --normalization, is negative or out of range";
}

}  // namespace

BatchRunner::BatchRunner(const Job& job, RowShape row, std::unique_ptr<Worker> worker, Sink& sink,
                         std::function<bool()> abandon)
    : job_(job), row_(row), worker_(std::move(worker)), sink_(sink), abandon_(std::move(abandon)) {}

std::optional<BatchTally> BatchRunner::run(RowRange rows) {
  const int64_t first_frame = job_.grouping.first_frame(rows.first);
  integrate(rows, first_frame, job_.grouping.first_frame(rows.first + rows.count) - first_frame);
  if (std::ranges::count(outcomes_, FrameStatus::not_yet_done, &FrameOutcome::status) > 0) {
    if (abandon_()) return std::nullopt;
    throw RunError(fmt::format("an engine skipped part of the batch at frame {}", first_frame));
  }
  write(rows);
  return tally(rows);
}

EncodedFrame BatchRunner::open_frame(int64_t frame) const {
  if (abandon_()) throw FrameError(FrameStatus::not_yet_done, "the run was stopped");
  // Opened first: where a file is missing, so is its monitor, and the file is the cause.
  EncodedFrame encoded = job_.source->open_frame(job_.number(frame));
  if (!job_.exposure(frame)) {
    throw FrameError(FrameStatus::bad_monitor, monitor_fault(job_.monitor.values[frame]));
  }
  return encoded;
}

void BatchRunner::integrate(RowRange rows, int64_t first_frame, int64_t frames) {
  exposures_.resize(frames);
  for (int64_t frame = 0; frame < frames; ++frame) {
    exposures_[frame] = job_.exposure(first_frame + frame).value_or(1);
  }
  outcomes_.assign(frames, {});
  intensity_.resize(rows.count * row_.bins);
  errors_.resize(row_.has_errors ? intensity_.size() : 0);
  worker_->integrate({.open_frame = [&](int64_t frame) { return open_frame(first_frame + frame); },
                      .exposures = exposures_,
                      .outcomes = outcomes_,
                      .intensity = intensity_,
                      .errors = errors_});
}

void BatchRunner::write(RowRange rows) {
  std::vector<FrameStatus> statuses(outcomes_.size());
  std::vector<int32_t> invalid_pixels(outcomes_.size());
  std::vector<std::string> causes;
  for (size_t frame = 0; frame < outcomes_.size(); ++frame) {
    const FrameOutcome& outcome = outcomes_[frame];
    statuses[frame] = outcome.status;
    if (outcome.status == FrameStatus::integrated) {
      invalid_pixels[frame] = static_cast<int32_t>(outcome.invalid_pixels);
    } else {
      causes.resize(outcomes_.size());
      causes[frame] = outcome.cause;
    }
  }
  sink_.write({rows.first, rows.count, intensity_, errors_, statuses, invalid_pixels, causes});
}

BatchTally BatchRunner::tally(RowRange rows) const {
  const Grouping& grouping = job_.grouping;
  BatchTally tally;
  for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    bool is_whole = true;
    for (int64_t frame = grouping.first_frame(row); frame < grouping.first_frame(row + 1);
         ++frame) {
      const FrameOutcome& outcome = outcomes_[tally.frames++];
      if (outcome.status == FrameStatus::integrated) {
        ++tally.frames_ok;
      } else {
        is_whole = false;
        append_failure(tally.failures, failure_of(job_, frame, outcome), job_.step);
      }
    }
    tally.rows_ok += is_whole ? 1 : 0;
  }
  return tally;
}

void append_failure(std::vector<Failure>& failures, Failure next, int64_t step) {
  if (!failures.empty()) {
    Failure& last = failures.back();
    if (next.first_number - last.last_number == step &&
        next.first_index - last.last_index == step && next.status == last.status &&
        next.cause == last.cause && next.file == last.file && next.dataset == last.dataset) {
      last.count += next.count;
      last.last_number = next.last_number;
      last.last_index = next.last_index;
      return;
    }
  }
  failures.push_back(std::move(next));
}

}  // namespace ringsum
