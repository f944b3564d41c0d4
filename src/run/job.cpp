#include "run/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "run/check_series.hpp"

namespace ringsum {
namespace {

// An output is laid out for this many if the source promises no count.
constexpr int64_t most_unpromised_frames = int64_t{1} << 20;

int64_t within(int64_t bound, int64_t frames) {
  return std::clamp<int64_t>(bound < 0 ? bound + frames : bound, 0, frames);
}

[[noreturn]] void refuse_no_frames(int64_t available) {
  if (available == 0) throw InputError("the input has no frames");
  throw InputError(
      fmt::format("--frames takes none of the input's {} frames, which count from 0", available));
}

FrameSelection frames_wanted(const FrameSlice& slice, std::optional<int64_t> promised) {
  if (!promised && (slice.start < 0 || slice.stop.value_or(0) < 0)) {
    throw InputError("--frames cannot count from the end of an input that is still growing");
  }
  const int64_t available = promised.value_or(limits::frames);
  const int64_t start = within(slice.start, available);
  const int64_t stop = within(slice.stop.value_or(available), available);
  if (start >= stop) refuse_no_frames(available);
  const int64_t count = (stop - start - 1) / slice.step + 1;
  return {start, slice.step, promised ? count : std::min(count, most_unpromised_frames)};
}

void check_map(const MapShape& map, int64_t rows, int64_t frames) {
  if (rows % map.fast == 0 && rows / map.fast == map.slow) return;
  const std::string what = rows == frames
                               ? fmt::format("{} frames", rows)
                               : fmt::format("{} rows that {} frames add up to", rows, frames);
  throw InputError(fmt::format("a map of {} x {} does not fit the {}; --frames can leave some out",
                               map.slow, map.fast, what));
}

}  // namespace

Job::Job(const Options& options, const Source& frames) : source(&frames), options_(options) {
  const std::optional<int64_t> promised = frames.promised_frames();
  const FrameSelection wanted = frames_wanted(options.frames, promised);
  first_number = wanted.first;
  step = wanted.step;
  // Kept above 1 for a single frame, so that the output still has the layout of a sum.
  const int64_t per_row = std::min(options.sum, std::max<int64_t>(2, wanted.count));
  grouping = Grouping::even(per_row);
  capacity_ = {wanted.count, (wanted.count - 1) / per_row + 1, promised.has_value()};
  if (options.map && !promised) {
    throw InputError("--map needs an input that says how many frames it will have");
  }
  if (options.map) check_map(*options.map, capacity_.rows, capacity_.frames);
  if (!options.monitor_values.empty() && std::ssize(options.monitor_values) != promised) {
    throw InputError(fmt::format("the monitor has {} values, but the input has {} frames",
                                 options.monitor_values.size(),
                                 promised ? std::to_string(*promised) : "an unknown number of"));
  }
  if (!options.monitor.empty() || !options.monitor_values.empty()) {
    monitor_ = std::make_unique_for_overwrite<double[]>(capacity_.frames);
  }
}

Job::Job(const Source& frames, Grouping rows)
    : source(&frames),
      grouping(std::move(rows)),
      capacity_{grouping.frames(), grouping.rows()},
      arrived_(grouping.frames()),
      is_final_(true) {}

RowRange Job::extend(Arrived arrived, const Notify& notify) {
  const int64_t first_row = grouping.rows();
  if (is_final_) return {first_row, 0};
  const int64_t taken = FrameSelection{first_number, step, capacity_.frames}.before(arrived.frames);
  arrived_ = arrived.frames;
  is_final_ = arrived.is_final || taken == capacity_.frames;
  if (is_final_ && taken == 0) refuse_no_frames(arrived.frames);
  grouping.extend_to(is_final_ ? taken : taken - taken % grouping.longest_row());
  if (is_final_ && options_.map) check_map(*options_.map, grouping.rows(), taken);
  // No output is laid out yet, so it need not allow for more.
  if (is_final_ && first_row == 0) capacity_ = {taken, grouping.rows()};

  const RowRange rows = {first_row, grouping.rows() - first_row};
  if (rows.count > 0) check_series(options_, *this);
  if (rows.count > 0 && has_monitor()) read_monitor(rows, notify);
  if (is_final_) announce_end(arrived, notify);
  return rows;
}

FrameSelection Job::selection(RowRange rows) const {
  const int64_t first = grouping.first_frame(rows.first);
  return {number(first), step, grouping.first_frame(rows.first + rows.count) - first};
}

std::optional<double> Job::exposure(int64_t frame) const {
  if (!has_monitor()) {
    return options_.normalization / static_cast<double>(grouping.frames_in(grouping.row_of(frame)));
  }
  const double factor = monitor_[frame] * options_.normalization;
  if (!std::isnormal(factor) || factor < 0) return std::nullopt;
  return factor;
}

void Job::read_monitor(RowRange rows, const Notify& notify) {
  const FrameSelection frames = selection(rows);
  double* const values = &monitor_[grouping.first_frame(rows.first)];
  if (options_.monitor.empty()) {
    for (int64_t at = 0; at < frames.count; ++at) {
      values[at] = options_.monitor_values[frames.number(at)];
    }
    return;
  }
  const FrameValues found = source->values_of(options_.monitor, frames);
  std::ranges::copy(found.values, values);
  monitor_units_ = found.units;
  if (is_final_ && found.surplus > 0) {
    notify(
        fmt::format("the monitor is longer than its frames by {}; its first value goes with the "
                    "first frame, and the end is cut off",
                    found.surplus));
  }
}

void Job::announce_end(Arrived arrived, const Notify& notify) const {
  if (arrived.is_final && options_.frames.stop > arrived.frames) {
    notify(fmt::format("--frames reaches past the input, which has {} frames", arrived.frames));
  }
  if (!source->promised_frames() && grouping.frames() == most_unpromised_frames) {
    notify(fmt::format("only the first {} frames of an input that is still growing are taken",
                       most_unpromised_frames));
  }
  const int64_t left_over = grouping.frames() % options_.sum;
  if (left_over != 0) {
    notify(fmt::format("the last row adds up {} frame{}, not {}", left_over,
                       left_over == 1 ? "" : "s", options_.sum));
  }
}

Job make_job(const Options& options, const Source& source, const Notify& notify,
             const std::stop_token& stop) {
  Job job(options, source);
  while (job.extend(source.wait_beyond(job.arrived(), stop), notify).count == 0) {
    if (stop.stop_requested()) throw RunError("interrupted before any frame had arrived");
  }
  return job;
}

}  // namespace ringsum
