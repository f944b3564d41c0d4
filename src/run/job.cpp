#include "run/job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/limits.hpp"
#include "options/meaning.hpp"
#include "ringsum/error.hpp"
#include "run/check_series.hpp"
#include "run/place_rows.hpp"

namespace ringsum {
namespace {

int64_t within(int64_t bound, int64_t frames) {
  return std::clamp<int64_t>(bound < 0 ? bound + frames : bound, 0, frames);
}

[[noreturn]] void refuse_no_frames(int64_t available) {
  if (available == 0) throw InputError("the input has no frames");
  throw InputError(
      fmt::format("--frames takes none of the input's {} frames, which count from 0", available));
}

FrameSelection frames_wanted(const FrameSlice& slice, std::optional<int64_t> promised,
                             int64_t most_unpromised) {
  if (!promised && (slice.start < 0 || slice.stop.value_or(0) < 0)) {
    throw InputError("--frames cannot count from the end of an input that is still growing");
  }
  const int64_t available = promised.value_or(limits::frames);
  const int64_t start = within(slice.start, available);
  const int64_t stop = within(slice.stop.value_or(available), available);
  if (start >= stop) refuse_no_frames(available);
  const int64_t count = (stop - start - 1) / slice.step + 1;
  return {start, slice.step, promised ? count : std::min(count, most_unpromised)};
}

void check_map(const MapShape& map, int64_t rows, int64_t frames, const Source& source) {
  if (rows % map.fast == 0 && rows / map.fast == map.slow) return;
  const std::string what = rows == frames
                               ? fmt::format("{} frames", rows)
                               : fmt::format("{} rows that {} frames add up to", rows, frames);
  throw InputError(fmt::format(
      "a map of {} x {} does not fit the {}; --frames can leave some out{}", map.slow, map.fast,
      what, source.scan_spans().size() > 1 ? ", and --map scan point gives each scan a line" : ""));
}

// For each of the frames, a place in the source's scans.
std::vector<double> scan_places(const std::vector<ScanSpan>& scans, const FrameSelection& frames) {
  std::vector<double> places;
  for (size_t place = 0; place < scans.size(); ++place) {
    places.resize(frames.before(scans[place].first_frame + scans[place].frames), place);
  }
  return places;
}

// For each of the frames, what it shares with the others of its row.
std::vector<double> group_keys(const FrameGroup& group, const Source& source,
                               const FrameSelection& frames) {
  if (group.kind == FrameGroup::Kind::scan) return scan_places(source.scan_spans(), frames);
  std::vector<double> keys = source.values_of(group.name, frames).values;
  // 0.3 / 0.1 is a hair short of 3.
  for (double& key : keys) key = std::floor(key / group.step + 1e-9);
  return keys;
}

MapCoordinate coordinate_of(const std::string& name, const Job& job) {
  const Grouping& grouping = job.grouping;
  if (name != "scan" && name != "point") {
    const FrameValues found = job.source->values_of(name, job.selection());
    return {{name, found.units, means_of_rows(found.values, grouping, {0, grouping.rows()})}};
  }
  const std::vector<ScanSpan> scans = job.source->scan_spans();
  const std::vector<double> places = scan_places(scans, job.selection());
  // Scans of several files may repeat their numbers, or have none.
  const bool numbers_rise =
      scans[0].number >= 0 &&
      std::ranges::adjacent_find(scans, std::greater_equal(), &ScanSpan::number) == scans.end();
  MapCoordinate coordinate = {{name, "", {}}, true};
  for (int64_t row = 0; row < grouping.rows(); ++row) {
    const int64_t frame = grouping.first_frame(row);
    const auto place = static_cast<int64_t>(places[frame]);
    const int64_t scan = numbers_rise ? scans[place].number : place;
    coordinate.of_rows.values.push_back(
        name == "scan" ? scan : job.number(frame) - scans[place].first_frame);
  }
  return coordinate;
}

}  // namespace

Job::Job(const Options& options, const Source& frames, int64_t most_unpromised)
    : source(&frames), options_(options), group_(row_group(options)) {
  const std::optional<int64_t> promised = frames.promised_frames();
  const FrameSelection wanted = frames_wanted(options.frames, promised, most_unpromised);
  first_number = wanted.first;
  step = wanted.step;
  if (group_.kind == FrameGroup::Kind::frames || group_.kind == FrameGroup::Kind::all) {
    // Kept above 1 for a single frame, so that the output still has the layout of a sum.
    const int64_t all = std::max<int64_t>(2, wanted.count);
    const int64_t per_row =
        group_.kind == FrameGroup::Kind::all ? all : std::min(group_.frames, all);
    grouping = Grouping::even(per_row);
    capacity_ = {wanted.count, (wanted.count - 1) / per_row + 1, promised.has_value()};
  } else {
    grouping = Grouping::uneven(wanted.count);
    capacity_ = {wanted.count, wanted.count, false};
  }
  if (!monitors_of(options).empty()) {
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
  if (!arrived.is_final) release_passed_over(arrived.frames);
  arrived_ = arrived.frames;
  is_final_ = arrived.is_final || taken == capacity_.frames;
  if (is_final_ && taken == 0) refuse_no_frames(arrived.frames);
  add_rows(taken);
  // No output is laid out yet, so it need not allow for more.
  if (is_final_ && first_row == 0) capacity_ = {taken, grouping.rows()};
  if ((options_.map || options_.map_by) && !map_) place_rows(notify);
  if (is_final_ && options_.map) check_map(*options_.map, grouping.rows(), taken, *source);

  const RowRange rows = {first_row, grouping.rows() - first_row};
  if (rows.count > 0) check_series(options_, *this);
  if (rows.count > 0 && has_monitor()) read_monitor(rows, notify);
  if (is_final_) announce_end(arrived, notify);
  return rows;
}

// A stream would keep them, and so have no space for the frames that are taken.
void Job::release_passed_over(int64_t end) const {
  const FrameSelection taken = {first_number, step, capacity_.frames};
  if (taken.before(end) - taken.before(arrived_) == end - arrived_) return;
  for (int64_t first = arrived_; first < end;) {
    const int64_t next = taken.before(first);
    const int64_t next_taken = next < taken.count ? std::min(end, taken.number(next)) : end;
    if (next_taken > first) source->release({first, 1, next_taken - first});
    first = next_taken + 1;
  }
}

// The whole rows among the first `frames`.
void Job::add_rows(int64_t frames) {
  if (grouping.is_even()) {
    grouping.extend_to(is_final_ ? frames : frames - frames % grouping.longest_row());
    return;
  }
  const FrameSelection fresh = {number(frames_grouped_), step, frames - frames_grouped_};
  for (const double key : group_keys(group_, *source, fresh)) {
    // Frames without a value stay apart from all that have one.
    const bool is_same = key == open_row_ || (std::isnan(key) && std::isnan(open_row_));
    if (!is_same && frames_grouped_ > 0) grouping.extend_to(frames_grouped_);
    open_row_ = key;
    ++frames_grouped_;
  }
  if (is_final_) grouping.extend_to(frames);
}

void Job::place_rows(const Notify& notify) {
  if (options_.map_by ? !is_final_ : !capacity_.is_promised) {
    throw InputError("--map needs to know all of its rows, but the input is still growing");
  }
  if (options_.map) {
    check_map(*options_.map, capacity_.rows, capacity_.frames, *source);
    map_ = std::make_shared<MapLayout>(place_by_sizes(*options_.map, options_.snake));
    return;
  }
  const MapCoordinate slow = coordinate_of(options_.map_by->slow, *this);
  const MapCoordinate fast = coordinate_of(options_.map_by->fast, *this);
  map_ = std::make_shared<MapLayout>(place_by_values(slow, fast, notify));
}

FrameSelection Job::selection(RowRange rows) const {
  const int64_t first = grouping.first_frame(rows.first);
  return {number(first), step, grouping.first_frame(rows.first + rows.count) - first};
}

std::optional<double> Job::exposure(int64_t frame) const {
  if (!has_monitor()) {
    return options_.normalization / static_cast<double>(grouping.frames_in(grouping.row_of(frame)));
  }
  const std::optional<Range>& range = options_.monitor_range;
  if (range && (monitor_[frame] < range->low || monitor_[frame] > range->high)) return std::nullopt;
  const double factor = monitor_[frame] * options_.normalization;
  if (!std::isnormal(factor) || factor < 0) return std::nullopt;
  return factor;
}

// With no number of the frame's own, so that frames which fail alike are reported together.
std::string Job::monitor_fault(int64_t frame) const {
  const double value = monitor_[frame];
  if (std::isnan(value)) return "its monitor is NaN or absent";
  if (std::isinf(value)) return "its monitor is infinite";
  if (value == 0) return "its monitor is 0";
  const std::optional<Range>& range = options_.monitor_range;
  if (range && (value < range->low || value > range->high)) {
    return fmt::format("its monitor is {} --monitor-range", value < range->low ? "below" : "above");
  }
  return "its monitor, times --normalization, is negative or out of range";
}

void Job::read_monitor(RowRange rows, const Notify& notify) {
  const FrameSelection frames = selection(rows);
  const std::span product(&monitor_[grouping.first_frame(rows.first)], frames.count);
  std::ranges::fill(product, 1);
  monitor_units_.clear();
  for (const PerFrame& monitor : monitors_of(options_)) {
    const FrameValues found = values_for(monitor, *source, frames);
    for (int64_t at = 0; at < frames.count; ++at) {
      // Two negative monitors must not pass for a good one.
      product[at] *= product[at] < 0 ? std::abs(found.values[at]) : found.values[at];
    }
    if (!monitor_units_.empty() && !found.units.empty()) monitor_units_ += '*';
    monitor_units_ += found.units;
    if (is_final_ && found.surplus > 0) {
      notify(
          fmt::format("the monitor is longer than its frames by {}; its first value goes with the "
                      "first frame, and the end is cut off",
                      found.surplus));
    }
  }
}

void Job::announce_end(Arrived arrived, const Notify& notify) const {
  if (arrived.is_final && options_.frames.stop > arrived.frames) {
    notify(fmt::format("--frames reaches past the input, which has {} frames", arrived.frames));
  }
  if (!source->promised_frames() && !arrived.is_final && !options_.frames.stop) {
    notify(fmt::format("the scan is ended at --max-frames, after {} frames", grouping.frames()));
  }
  const int64_t left_over =
      group_.kind == FrameGroup::Kind::frames ? grouping.frames() % group_.frames : 0;
  if (left_over != 0) {
    notify(fmt::format("the last row adds up {} frame{}, not {}", left_over,
                       left_over == 1 ? "" : "s", group_.frames));
  }
}

FrameValues values_for(const PerFrame& given, const Source& source, const FrameSelection& frames) {
  if (const auto* name = std::get_if<std::string>(&given)) return source.values_of(*name, frames);
  const auto* all = std::get_if<std::vector<double>>(&given);
  if (all == nullptr) return {"", "", std::vector(frames.count, std::get<double>(given))};
  const std::optional<int64_t> promised = source.promised_frames();
  if (std::ssize(*all) != promised) {
    throw InputError(fmt::format("the monitor has {} values, but the input has {} frames",
                                 all->size(),
                                 promised ? std::to_string(*promised) : "an unknown number of"));
  }
  FrameValues found = {"", "", std::vector<double>(frames.count)};
  for (int64_t at = 0; at < frames.count; ++at) found.values[at] = (*all)[frames.number(at)];
  return found;
}

std::vector<double> means_of_rows(const std::vector<double>& values, const Grouping& grouping,
                                  RowRange rows) {
  std::vector<double> means;
  auto value = values.begin();
  for (int64_t row = rows.first; value != values.end(); ++row) {
    // About the first value, so that a motor which stands keeps its position exactly.
    double first = NAN, offsets = 0, count = 0;
    for (const auto end = value + grouping.frames_in(row); value != end; ++value) {
      if (!std::isfinite(*value)) continue;
      if (count++ == 0) first = *value;
      offsets += *value - first;
    }
    means.push_back(first + offsets / count);
  }
  return means;
}

Job make_job(const Options& options, const Source& source, const Notify& notify,
             const Waiting& waiting) {
  const std::stop_token& stop = waiting.stop;
  Job job(options, source, waiting.most_frames);
  while (job.extend(source.wait_beyond(job.arrived(), stop), notify).count == 0) {
    if (stop.stop_requested()) throw RunError("interrupted before any frame had arrived");
  }
  return job;
}

}  // namespace ringsum
