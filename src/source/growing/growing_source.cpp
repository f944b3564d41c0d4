#include "source/growing/growing_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <condition_variable>
#include <utility>

namespace ringsum {
namespace {

constexpr double seconds_before_telling = 5;  // of a problem, most of which pass by themselves

}  // namespace

void PollTimer::end(bool has_changed, bool has_more) {
  constexpr std::chrono::seconds longest(5);
  const PollClock::time_point now = PollClock::now();
  const PollClock::duration pause = (now - start_) * (has_changed ? 4 : 100);
  next_ = has_more ? now : now + std::clamp<PollClock::duration>(pause, poll_pause, longest);
}

bool PollTimer::wait(const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, next_, [] { return false; });
  return !stop.stop_requested();
}

GrowingSource::GrowingSource(std::unique_ptr<Follower> follower, const ListedScan& listed,
                             const FeedOptions& options, std::function<bool()> look_around)
    : follower_(std::move(follower)),
      options_(options),
      look_around_(std::move(look_around)),
      number_(listed.number),
      name_(listed.name) {}

// A scan that has no frame yet may be waiting for its trigger.
double GrowingSource::seconds_to_give_up(bool has_successor) const {
  constexpr double least_for_a_successor = 10;
  const double idle = options_.idle_seconds.value_or(usual_idle_seconds);
  if (!has_successor) return frames_ > 0 || !problem_.empty() ? idle : INFINITY;
  if (!follower_->yields_to_later_scans()) return idle;
  return std::min(idle, std::max(least_for_a_successor, 3 * longest_silence_));
}

void GrowingSource::poll() {
  timer_.begin();
  // Before the look, which may be slow, and need not show what is written while it lasts.
  const double silence = seconds_from(last_change_);
  const double limit = seconds_to_give_up(look_around_());
  Poll poll = follower_->poll(false);
  const bool has_changed = poll.has_changed || !poll.arrivals.empty();
  if (!has_changed && !poll.has_ended && silence > limit) {
    for (poll = follower_->poll(true); poll.has_more; poll = follower_->poll(true)) {
      for (Arrival& arrival : poll.arrivals) add(std::move(arrival));
    }
  }
  if (has_changed) {
    if (frames_ > 0) longest_silence_ = std::max(longest_silence_, silence);
    last_change_ = PollClock::now();
    problem_.clear();
  }
  if (!poll.problem.empty()) problem_ = poll.problem;
  if (!problem_.empty() && !has_changed && silence > seconds_before_telling &&
      !std::exchange(has_told_problem_, true)) {
    options_.warn(fmt::format("waiting for {}: {}", name_, problem_));
  }
  if (!head_ && poll.promised) promised_ = std::min(*poll.promised, options_.max_frames);
  for (Arrival& arrival : poll.arrivals) add(std::move(arrival));
  has_ended_ = poll.has_ended || frames_ == promised_.value_or(options_.max_frames);
  if (has_ended_ && head_ && frames_ < promised_) {
    const Fault fault{FrameStatus::missing, "the scan ended before this frame"};
    add({promised_.value_or(0) - frames_, nullptr, 0, fault, files_[0]});
  }
  timer_.end(has_changed, poll.has_more);
}

void GrowingSource::add_file(const std::filesystem::path& file) {
  if (known_files_.insert(file).second) files_.push_back(file);
}

int64_t GrowingSource::part_for(const std::filesystem::path& file, const std::string& dataset) {
  std::vector<SourcePart>* parts = parts_;
  const auto [known, is_new] = part_numbers_.try_emplace({file, dataset}, parts->size());
  if (!is_new) return known->second;
  if (parts->size() == parts->capacity()) {
    std::vector<SourcePart>& larger = part_lists_.emplace_back();
    larger.reserve(2 * parts->size() + 16);
    larger.assign(parts->begin(), parts->end());
    parts_ = parts = &larger;
  }
  parts->push_back({file, dataset, frames_, 0});
  add_file(file);
  return known->second;
}

void GrowingSource::add(Arrival arrival) {
  const int64_t most = promised_.value_or(options_.max_frames);
  if (arrival.count > most - frames_ && !std::exchange(has_told_surplus_, true)) {
    options_.warn(fmt::format("{} has more than the {} frames that {}; the rest are left out",
                              name_, most,
                              most == options_.max_frames ? "--max-frames allows" : "it promised"));
  }
  arrival.count = std::min(arrival.count, most - frames_);
  if (arrival.count <= 0) return;
  const Series* series = arrival.series.get();
  if (series != nullptr) {
    if (!head_) {
      head_ = arrival.series;
      tell_of_slow_paths(*series, options_.notify);
    }
    add_file(series->scans().back().file);
    for (const std::filesystem::path& file : series->scans().back().other_files) add_file(file);
    for (GeometryChange& change : series->geometry_changes({0, 1, arrival.first + arrival.count})) {
      change.frame = std::max(frames_, frames_ + change.frame - arrival.first);
      if (std::ranges::count(changes_, change.kind, &GeometryChange::kind) == 0)
        changes_.push_back(std::move(change));
    }
  }
  std::vector<FrameOrigin> origins;
  for (int64_t i = 0, last = -1, part = 0; i < arrival.count; ++i) {
    const FrameOrigin own =
        series != nullptr ? series->origin(arrival.first + i) : FrameOrigin{0, i};
    if (std::exchange(last, own.part) != own.part) {
      part = series != nullptr
                 ? part_for(series->parts()[own.part].file, series->parts()[own.part].dataset)
                 : part_for(arrival.file, "");
    }
    ++(*parts_)[part].frames;
    origins.push_back({part, own.index});
  }
  const int64_t count = arrival.count;
  const std::scoped_lock lock(mutex_);
  origins_.insert(origins_.end(), origins.begin(), origins.end());
  runs_[frames_ + count] =
      std::make_shared<Run>(Run{std::move(arrival), frames_, PollClock::now(), count});
  frames_ += count;
}

bool GrowingSource::wait_for_first_frame(const std::stop_token& stop) {
  while (!head_ && !has_ended_) {
    if (!timer_.wait(stop)) return false;
    poll();
  }
  if (!head_) throw InputError(problem_.empty() ? name_ + " ended without a frame" : problem_);
  return true;
}

Arrived GrowingSource::wait_beyond(int64_t frames, const std::stop_token& stop) const {
  // Growing is what this call is for, and no source is made const.
  auto& self = const_cast<GrowingSource&>(*this);
  while (frames_ <= frames && !has_ended_ && timer_.wait(stop)) self.poll();
  return {frames_, has_ended_};
}

std::shared_ptr<GrowingSource::Run> GrowingSource::run_of(int64_t frame) const {
  const std::scoped_lock lock(mutex_);
  const auto run = runs_.upper_bound(frame);
  return run != runs_.end() && run->second->first_frame <= frame ? run->second : nullptr;
}

template <class Visit>
void GrowingSource::for_each_frame(const FrameSelection& frames, const Visit& visit) const {
  std::shared_ptr<Run> run;
  for (int64_t i = 0; i < frames.count; ++i) {
    const int64_t frame = frames.number(i);
    if (!run || frame >= run->first_frame + run->count) run = run_of(frame);
    if (run) visit(*run, i, frame - run->first_frame);
  }
}

FrameFacts GrowingSource::facts(const FrameSelection& frames) const {
  FrameFacts facts;
  facts.scans.resize(frames.count);
  for (int64_t i = 0; i < frames.count; ++i) {
    facts.origins.push_back(origin(frames.number(i)));
    facts.points.push_back(frames.number(i));
  }
  std::map<std::string, FrameValues> by_name;
  for_each_frame(frames, [&](const Run& run, int64_t i, int64_t in_run) {
    for (const FrameValues& values : run.values) {
      const auto [all, is_new] = by_name.try_emplace(values.name);
      if (is_new) {
        all->second = {values.name, values.units, {}, 0, values.standing};
        all->second.standing.resize(std::min<size_t>(values.standing.size(), 1));
      }
      if (values.values.empty() && values.standing.empty()) continue;
      all->second.values.resize(frames.count, NAN);
      all->second.values[i] =
          values.values.empty() ? values.standing.back() : values.values[in_run];
    }
  });
  for (auto& entry : by_name) facts.values.push_back(std::move(entry.second));
  facts.times = times_in(facts.values);
  return facts;
}

FrameValues GrowingSource::values_of(const std::string& name, const FrameSelection& frames) const {
  FrameValues all{name, "", std::vector<double>(frames.count, NAN)};
  for_each_frame(frames, [&](Run& run, int64_t i, int64_t in_run) {
    if (!run.series) return;
    const auto [own, is_new] = run.monitors.try_emplace(name);
    try {
      // It was not among FeedOptions::monitors, or the files did not have it.
      if (is_new) own->second = run.series->values_of(name, {run.first, 1, run.count});
    } catch (const InputError&) {
      if (run.series == head_) throw;
    }
    if (own->second.values.empty()) return;
    all.name = own->second.name;
    all.units = own->second.units;
    all.values[i] = own->second.values[in_run];
  });
  return all;
}

void GrowingSource::release(const FrameSelection& frames) const {
  std::vector<std::shared_ptr<Run>> done;  // destroyed after the lock is released
  const std::scoped_lock lock(mutex_);
  for (int64_t i = 0; i < frames.count;) {
    const auto run = runs_.upper_bound(frames.number(i));
    if (run == runs_.end()) return;
    const int64_t end = frames.before(run->first);
    run->second->unreleased -= end - std::max(i, frames.before(run->second->first_frame));
    if (run->second->unreleased <= 0) done.push_back(runs_.extract(run).mapped());
    i = end;
  }
}

FrameOrigin GrowingSource::origin(int64_t frame) const {
  const std::scoped_lock lock(mutex_);
  return origins_.at(frame);
}

EncodedFrame GrowingSource::open_frame(int64_t frame, const PixelRules& rules) const {
  const std::shared_ptr<Run> run = run_of(frame);
  if (!run) throw std::out_of_range("the frame has not arrived, or has been released");
  if (run->fault.any()) run->fault.raise();
  return run->series->open_frame(run->first + frame - run->first_frame, rules);
}

std::optional<PollClock::time_point> GrowingSource::arrival(int64_t frame) const {
  const std::shared_ptr<Run> run = run_of(frame);
  return run && !run->fault.any() ? std::optional(run->time) : std::nullopt;
}

std::vector<ScanSpan> GrowingSource::scan_spans() const {
  ScanSpan span = head_->scan_spans().at(0);
  span.frames = promised_.value_or(has_ended_ ? frames_ : options_.max_frames);
  span.number = number_;
  return {span};
}

std::vector<GeometryChange> GrowingSource::geometry_changes(const FrameSelection& frames) const {
  std::vector<GeometryChange> changes = changes_;
  std::erase_if(changes, [&](const GeometryChange& change) {
    return frames.before(change.frame) == 0 || frames.before(change.frame) == frames.count;
  });
  return changes;
}

}  // namespace ringsum
