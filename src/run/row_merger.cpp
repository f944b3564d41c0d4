#include "run/row_merger.hpp"

#include <fmt/format.h>

#include <utility>

namespace ringsum {

RowMerger::RowMerger(const Options& options, const Job& job, std::vector<const Source*> sources,
                     const Plan& plan, Write write)
    : job_(job),
      sources_(std::move(sources)),
      plan_(plan),
      write_(std::move(write)),
      skips_flagged_(options.skip_flagged),
      is_plain_sum_(!options.merge && !job.has_monitor()) {}

RowMerger::OpenRow& RowMerger::note_outcome(size_t detector, const Rows& batch, int64_t at) {
  const int64_t frame = batch.first + at, row = job_.grouping.row_of(frame);
  const std::scoped_lock lock(mutex_);
  OpenRow& open =
      open_rows_.try_emplace(row, job_.grouping.frames_in(row), std::ssize(sources_)).first->second;
  Outcome& outcome = open.frames[frame - job_.grouping.first_frame(row)];
  outcome.invalid_pixels += batch.invalid_pixels[at];
  outcome.overloads += batch.overloads[at];
  if (batch.statuses[at] == FrameStatus::integrated) {
    ++outcome.detectors_used;
  } else if (outcome.status == FrameStatus::integrated || detector < outcome.detector) {
    outcome.status = batch.statuses[at];
    outcome.detector = detector;
    outcome.cause = batch.causes[at];
  }
  return open;
}

void RowMerger::add(size_t detector, const Rows& batch, std::span<const BinSums> sums, int64_t at,
                    int64_t leaf) {
  OpenRow& open = note_outcome(detector, batch, at);
  const int64_t row = job_.grouping.row_of(batch.first + at);
  const bool is_used = batch.statuses[at] == FrameStatus::integrated;
  const auto total =
      open.tree.add(leaf, sums.subspan(at * plan_.bins(), is_used ? plan_.bins() : 0));
  if (!total) return;
  finish(row, open.frames, *total);
  const std::scoped_lock lock(mutex_);
  open_rows_.erase(row);
}

// Failures are reported under the first detector's frame, so another's says where it is.
std::string RowMerger::cause_of(const Outcome& outcome, int64_t frame) const {
  if (outcome.detector == 0) return outcome.cause;
  const Source& source = *sources_[outcome.detector];
  const std::string file = source.parts()[source.origin(job_.number(frame)).part].file.string();
  return fmt::format("in detector {}{}, {}", outcome.detector + 1,
                     file.empty() ? "" : " (" + file + ")", outcome.cause);
}

void RowMerger::finish(int64_t row, const std::vector<Outcome>& frames,
                       const SumTree::Sums& sums) const {
  std::vector<FrameStatus> statuses;
  std::vector<int32_t> invalid_pixels, overloads;
  std::vector<std::string> causes;
  int64_t frames_used = 0;
  for (size_t at = 0; at < frames.size(); ++at) {
    const Outcome& outcome = frames[at];
    const bool is_whole = outcome.status == FrameStatus::integrated;
    const bool is_used = is_whole || (skips_flagged_ && outcome.detectors_used > 0);
    frames_used += is_used ? 1 : 0;
    statuses.push_back(is_used && !is_whole ? FrameStatus::partial : outcome.status);
    invalid_pixels.push_back(is_used ? outcome.invalid_pixels : 0);
    overloads.push_back(outcome.overloads);
    if (is_whole) continue;
    causes.resize(frames.size());
    causes[at] = cause_of(outcome, job_.grouping.first_frame(row) + int64_t(at));
  }

  std::vector<float> intensity, errors;
  const bool has_values = skips_flagged_ ? frames_used > 0 : causes.empty();
  append_quotients(plan_, std::span(sums).first(has_values ? sums.size() : 0),
                   has_values && is_plain_sum_ ? 1 / double(frames_used) : 1, intensity, errors);
  write_({row, 1, intensity, errors, statuses, invalid_pixels, causes, overloads});
}

}  // namespace ringsum
