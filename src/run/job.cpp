#include "run/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/error.hpp"
#include "run/check_series.hpp"

namespace ringsum {
namespace {

int64_t within(int64_t bound, int64_t frames) {
  return std::clamp<int64_t>(bound < 0 ? bound + frames : bound, 0, frames);
}

void check_map(const MapShape& map, const Grouping& grouping) {
  const int64_t rows = grouping.rows();
  if (rows % map.fast == 0 && rows / map.fast == map.slow) return;
  const std::string what =
      grouping.frames_per_row == 1
          ? fmt::format("{} frames", rows)
          : fmt::format("{} rows that {} frames add up to", rows, grouping.frames);
  throw InputError(fmt::format("a map of {} x {} does not fit the {}; --frames can leave some out",
                               map.slow, map.fast, what));
}

void announce_shortfalls(const Options& options, const Job& job, const Notify& notify) {
  const int64_t available = job.source->frame_count();
  if (options.frames.stop > available) {
    notify(fmt::format("--frames reaches past the input, which has {} frames", available));
  }
  if (job.monitor.surplus > 0) {
    notify(
        fmt::format("the monitor is longer than its frames by {}; its first value goes with the "
                    "first frame, and the end is cut off",
                    job.monitor.surplus));
  }
  const int64_t left_over = job.grouping.frames % options.sum;
  if (left_over != 0) {
    notify(fmt::format("the last row adds up {} frame{}, not {}", left_over,
                       left_over == 1 ? "" : "s", options.sum));
  }
}

}  // namespace

std::optional<double> Job::exposure(int64_t frame) const {
  if (monitor.values.empty()) {
    return normalization / static_cast<double>(grouping.frames_in(frame / grouping.frames_per_row));
  }
  const double factor = monitor.values[frame] * normalization;
  if (!std::isnormal(factor) || factor < 0) return std::nullopt;
  return factor;
}

std::vector<double> Job::select(const std::vector<double>& values) const {
  std::vector<double> taken(grouping.frames, std::numeric_limits<double>::quiet_NaN());
  for (int64_t frame = 0; frame < grouping.frames && number(frame) < std::ssize(values); ++frame) {
    taken[frame] = values[number(frame)];
  }
  return taken;
}

Job make_job(const Options& options, const Source& source, const Notify& notify) {
  const int64_t available = source.frame_count();
  const int64_t start = within(options.frames.start, available);
  const int64_t stop = within(options.frames.stop.value_or(available), available);
  if (start >= stop) {
    throw InputError(available == 0 ? "the input has no frames"
                                    : fmt::format("--frames takes none of the input's {} frames, "
                                                  "which count from 0",
                                                  available));
  }
  Job job;
  job.source = &source;
  job.first_number = start;
  job.step = options.frames.step;
  job.grouping.frames = (stop - start - 1) / job.step + 1;
  // Kept above 1 for a single frame, so that the output still has the layout of a sum.
  job.grouping.frames_per_row = std::min(options.sum, std::max<int64_t>(2, job.grouping.frames));
  job.normalization = options.normalization;
  if (options.map) check_map(*options.map, job.grouping);
  check_series(options, job);
  if (!options.monitor.empty()) {
    job.monitor = source.monitor(options.monitor);
    job.monitor.values = job.select(job.monitor.values);
  } else if (!options.monitor_values.empty()) {
    if (std::ssize(options.monitor_values) != available) {
      throw InputError(fmt::format("the monitor has {} values, but the input has {} frames",
                                   options.monitor_values.size(), available));
    }
    job.monitor.values = job.select(options.monitor_values);
  }
  announce_shortfalls(options, job, notify);
  return job;
}

}  // namespace ringsum
