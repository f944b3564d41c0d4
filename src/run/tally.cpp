#include "run/tally.hpp"

#include <algorithm>
#include <utility>

namespace ringsum {
namespace {

Failure failure_of(const Job& job, int64_t frame, FrameStatus status, const std::string& cause) {
  const FrameOrigin origin = job.source->origin(job.number(frame));
  // A checked index would read the list's length, which a growing source may be changing.
  const SourcePart& part = *(job.source->parts().data() + origin.part);
  Failure failure;
  failure.status = status;
  failure.cause = cause;
  failure.file = part.file;
  failure.dataset = part.dataset;
  failure.first_number = failure.last_number = job.number(frame);
  failure.first_index = failure.last_index = origin.index;
  return failure;
}

// Adds `next` to the last of `failures` if it carries that one on, and otherwise after it.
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

}  // namespace

void Tally::queue_missing(const std::vector<bool>& done, RowQueue& queue) {
  const std::scoped_lock lock(mutex_);
  for (int64_t first = 0, end = 0; first < std::ssize(done); first = end) {
    while (end < std::ssize(done) && done[end] == done[first]) ++end;
    if (done[first]) {
      summary_.rows_ok += end - first;
      summary_.frames_resumed += job_.grouping.first_frame(end) - job_.grouping.first_frame(first);
    } else {
      queue.add({first, end - first});
    }
  }
  summary_.frames_ok = summary_.frames_resumed;
}

void Tally::count(const Rows& written) {
  const std::scoped_lock lock(mutex_);
  const Grouping& grouping = job_.grouping;
  size_t at = 0;
  for (int64_t row = written.first; row < written.first + written.count; ++row) {
    for (int64_t frame = grouping.first_frame(row); frame < grouping.first_frame(row + 1);
         ++frame, ++at) {
      if (written.statuses[at] == FrameStatus::integrated) {
        ++summary_.frames_ok;
      } else {
        ++summary_.frames_failed;
        append_failure(summary_.failures,
                       failure_of(job_, frame, written.statuses[at], written.causes[at]),
                       job_.step);
      }
    }
    summary_.rows_ok += row_status(written.statuses_of(row, grouping),
                                   job_.options().skip_flagged) == FrameStatus::integrated;
  }
}

void Tally::add_devices(const std::vector<DeviceUse>& uses, const std::string& reason,
                        int numa_nodes) {
  const std::scoped_lock lock(mutex_);
  summary_.devices.insert(summary_.devices.end(), uses.begin(), uses.end());
  if (summary_.device_reason.empty()) summary_.device_reason = reason;
  summary_.numa_nodes = std::max(summary_.numa_nodes, numa_nodes);
}

void Tally::fail(const std::string& error) {
  const std::scoped_lock lock(mutex_);
  if (summary_.error.empty()) summary_.error = error;
}

void Tally::leave_notice(std::string text) {
  const std::scoped_lock lock(mutex_);
  notices_.push_back(std::move(text));
}

std::vector<std::string> Tally::take_notices() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(notices_, {});
}

Progress Tally::progress() const {
  const std::scoped_lock lock(mutex_);
  return {summary_.frames_ok + summary_.frames_failed - summary_.frames_resumed,
          job_.grouping.frames() - summary_.frames_resumed};
}

// Batches end in any order, so the failures are sorted, and those that carry each other on joined.
Summary Tally::finish() {
  summary_.frames = job_.grouping.frames();
  summary_.rows = job_.grouping.rows();
  std::vector<Failure> pieces = std::exchange(summary_.failures, {});
  std::ranges::sort(pieces, {}, &Failure::first_number);
  for (Failure& piece : pieces) append_failure(summary_.failures, std::move(piece), job_.step);
  return std::move(summary_);
}

}  // namespace ringsum
