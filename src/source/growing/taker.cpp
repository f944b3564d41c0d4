#include "source/growing/taker.hpp"

#include <algorithm>
#include <cmath>

#include "source/files/frame_values.hpp"

namespace ringsum {
namespace {

// How long whole frames wait for counters that nothing depends on.
constexpr double seconds_for_counters = 2;

FrameValues part_of(FrameValues values, int64_t first, int64_t count) {
  if (values.values.empty()) return values;
  values.values.erase(values.values.begin(), values.values.begin() + first);
  values.values.resize(count);
  return values;
}

// Those after them are NaN, or zeros that a writer has laid out ahead.
int64_t values_written(const std::vector<double>& values, bool zero_is_a_value) {
  const auto is_value = [&](double value) {
    return !std::isnan(value) && (zero_is_a_value || value != 0);
  };
  return values.rend() - std::find_if(values.rbegin(), values.rend(), is_value);
}

}  // namespace

bool Taker::take(Scan scan, bool has_ended, bool may_end, bool gives_up, const Fault& fault,
                 Poll& poll) {
  WholeFrames frames(scan, watch_, has_ended);
  const bool are_files_finished = may_end && frames.are_files_finished();
  const auto check = [&](int64_t frame) { return fault.any() ? fault : frames.check(frame); };
  const int64_t count = scan.frames();
  int64_t end = taken;
  while (end < count && !check(end).any()) ++end;
  // A closed file that lacks frames will not get them, but an absent one may yet come.
  const bool is_last = gives_up || (are_files_finished && (end == count || has_ended));
  if (end == taken && (!is_last || end >= count)) return is_last;

  scan.is_growing = !is_last;
  InputSurvey found;
  if (head_ != nullptr) found.scans.push_back(*head_);
  found.scans.push_back(scan);
  const auto series = std::make_shared<Series>(std::move(found), options_.source.trust);
  series->keep_spare_buffers();
  if (const std::string refusal = series->refusal();
      !refusal.empty() && (end > taken || earlier_ + taken == 0))
    throw InputError(refusal);
  Arrival all{0, series, series->frames() - count};
  all.values = series->motors_and_counters();
  const int64_t described = frames_with_values(all, end, is_last, gives_up, poll);
  if (described < end) end = described;
  add(all, end, {}, poll);
  if (!is_last || (described < count && !gives_up && waits_for_a_file_)) return false;
  while (taken < count) {
    const Fault lost = check(taken);
    for (end = taken + 1; end < count && check(end).cause == lost.cause;) ++end;
    add(all, end, lost, poll);
  }
  return true;
}

void Taker::add(const Arrival& all, int64_t end, const Fault& fault, Poll& poll) {
  if (end <= taken) return;
  Arrival& part =
      poll.arrivals.emplace_back(Arrival{end - taken, all.series, all.first + taken, fault});
  for (const FrameValues& values : all.values)
    part.values.push_back(part_of(values, part.first, part.count));
  for (const auto& [name, values] : all.monitors)
    part.monitors[name] = part_of(values, part.first, part.count);
  taken = end;
  held_since_.reset();
}

int64_t Taker::frames_with_values(Arrival& all, int64_t whole, bool is_last, bool gives_up,
                                  Poll& poll) {
  int64_t end = whole;
  waits_for_a_file_ = false;
  for (const std::string& name : options_.monitors) {
    const bool is_apart = names_a_file(name);
    int64_t written = 0;
    try {
      written = is_apart ? read_monitor_file(name, all) : read_counter(name, all);
    } catch (const InputError& error) {
      poll.problem = error.what();
    }
    if (written >= whole || gives_up || (is_last && !is_apart)) continue;
    end = std::min(end, written);
    waits_for_a_file_ |= is_apart;
  }
  if (whole > taken && !held_since_) held_since_ = PollClock::now();
  if (is_last || seconds_from(held_since_.value_or(PollClock::now())) > seconds_for_counters)
    return end;
  for (const FrameValues& values : all.values) {
    if (!values.values.empty())
      end = std::min(end, values_written(values.values, true) - all.first);
  }
  return end;
}

int64_t Taker::read_counter(const std::string& name, Arrival& all) {
  return values_written((all.monitors[name] = all.series->monitor(name)).values, false) - all.first;
}

int64_t Taker::read_monitor_file(const std::string& name, Arrival& all) {
  const bool is_settled = watch_.is_settled(parse_input_name(name).file);
  const int64_t count = all.series->frames() - all.first;
  FrameValues values =
      read_monitor({stand_in({}, {}, earlier_ + count + 1, {1, 1})}, name, {.numbering = true});
  const int64_t written = values_written(values.values, true) - earlier_ - (is_settled ? 0 : 1);
  values = part_of(std::move(values), earlier_, count);
  values.values.insert(values.values.begin(), all.first, NAN);
  values.surplus = 0;
  all.monitors[name] = std::move(values);
  return written;
}

}  // namespace ringsum
