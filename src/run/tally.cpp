#include "run/tally.hpp"

#include <algorithm>
#include <utility>

namespace ringsum {
namespace {

Failure failure_of(const Job& job, int64_t frame, FrameStatus status, const std::string& cause) {
  const FrameOrigin origin = job.source->origin(job.number(frame));
  const SourcePart& part = job.source->parts()[origin.part];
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

Summary begin_summary(const Job& job, const Sink& sink, RowQueue& pending) {
  const std::vector<bool> done = sink.rows_done();
  Summary summary;
  summary.frames = job.grouping.frames();
  summary.rows = job.grouping.rows();
  for (int64_t first = 0, end = 0; first < summary.rows; first = end) {
    while (end < summary.rows && done[end] == done[first]) ++end;
    if (done[first]) {
      summary.rows_ok += end - first;
      summary.frames_resumed += job.grouping.first_frame(end) - job.grouping.first_frame(first);
    } else {
      pending.add({first, end - first});
    }
  }
  summary.frames_ok = summary.frames_resumed;
  return summary;
}

void count_rows(const Job& job, const Rows& written, Summary& summary) {
  const Grouping& grouping = job.grouping;
  size_t at = 0;
  for (int64_t row = written.first; row < written.first + written.count; ++row) {
    bool is_whole = true;
    for (int64_t frame = grouping.first_frame(row); frame < grouping.first_frame(row + 1);
         ++frame, ++at) {
      if (written.statuses[at] == FrameStatus::integrated) {
        ++summary.frames_ok;
      } else {
        is_whole = false;
        ++summary.frames_failed;
        append_failure(summary.failures,
                       failure_of(job, frame, written.statuses[at], written.causes[at]), job.step);
      }
    }
    summary.rows_ok += is_whole ? 1 : 0;
  }
}

void add_counts(const Summary& part, Summary& summary) {
  summary.frames_ok += part.frames_ok;
  summary.frames_failed += part.frames_failed;
  summary.rows_ok += part.rows_ok;
  summary.failures.insert(summary.failures.end(), part.failures.begin(), part.failures.end());
}

void merge_failures(const Job& job, Summary& summary) {
  std::vector<Failure> pieces = std::exchange(summary.failures, {});
  std::ranges::sort(pieces, {}, &Failure::first_number);
  for (Failure& piece : pieces) append_failure(summary.failures, std::move(piece), job.step);
}

Progress progress_of(const Summary& summary) {
  return {summary.frames_ok + summary.frames_failed - summary.frames_resumed,
          summary.frames - summary.frames_resumed};
}

}  // namespace ringsum
