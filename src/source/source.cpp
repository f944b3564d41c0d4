#include "source/source.hpp"

#include <cmath>

#include "common/limits.hpp"

namespace ringsum {
namespace {

FrameValues selected(FrameValues all, const FrameSelection& frames) {
  if (all.values.empty()) return all;
  std::vector<double> taken(frames.count, NAN);
  for (int64_t i = 0; i < frames.before(std::ssize(all.values)); ++i) {
    taken[i] = all.values[frames.number(i)];
  }
  all.values = std::move(taken);
  return all;
}

}  // namespace

std::vector<double> times_in(const std::vector<FrameValues>& all) {
  // EPICS counts from then, and a smaller time of the others' from some start of its own.
  constexpr double in_1990 = 631'152'000;
  const auto named = [&](std::string_view name) {
    const auto found = std::ranges::find(all, name, &FrameValues::name);
    return found == all.end() ? std::vector<double>() : found->values;
  };
  for (const char* name : {"epoch", "epoch_trig", "time_of_day"}) {
    std::vector<double> times = named(name);
    if (std::ranges::any_of(times, [](double time) { return time > in_1990; })) return times;
  }
  std::vector<double> times = named("NDArrayEpicsTSSec");
  const std::vector<double> nanoseconds = named("NDArrayEpicsTSnSec");
  for (size_t i = 0; i < times.size(); ++i) {
    const double fraction = i < nanoseconds.size() ? nanoseconds[i] / 1e9 : 0;
    times[i] = times[i] > 0 ? times[i] + fraction + in_1990 : NAN;
  }
  return times;
}

Arrived Source::wait_beyond(int64_t /*frames*/, const std::stop_token& /*stop*/) const {
  return {promised_frames().value_or(0), true};
}

std::vector<ScanSpan> Source::scan_spans() const {
  return {{"", 0, promised_frames().value_or(limits::frames)}};
}

FrameFacts Source::facts(const FrameSelection& frames) const {
  FrameFacts facts;
  const std::vector<ScanSpan> spans = scan_spans();
  int32_t scan = 0;
  for (int64_t i = 0; i < frames.count; ++i) {
    const int64_t frame = frames.number(i);
    while (scan + 1 < std::ssize(spans) && frame >= spans[scan + 1].first_frame) ++scan;
    facts.origins.push_back(origin(frame));
    facts.scans.push_back(scan);
    facts.points.push_back(frame - spans[scan].first_frame);
  }
  for (FrameValues& values : motors_and_counters()) {
    facts.values.push_back(selected(std::move(values), frames));
  }
  facts.times = times_in(facts.values);
  return facts;
}

FrameValues Source::values_of(const std::string& name, const FrameSelection& frames) const {
  return selected(monitor(name), frames);
}

}  // namespace ringsum
