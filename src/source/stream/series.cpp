#include "source/stream/series.hpp"

#include "ringsum/error.hpp"

namespace ringsum::stream {

Series::Placed Series::place(int64_t number, std::optional<HeldFrame> frame) {
  const std::scoped_lock lock(mutex_);
  if (is_abandoned_) return Placed::unwanted;
  if (number < arrived_.frames || !ahead_.insert(number).second) return Placed::again;
  if (frame) {
    held_.emplace(number, std::move(*frame));
    advance(reordering_frames);
    return Placed::kept;
  }
  if (!overruns_.empty() && overruns_.rbegin()->second == number) {
    ++overruns_.rbegin()->second;
  } else {
    overruns_.emplace(number, number + 1);
  }
  advance(0);  // frames behind a gap would keep the buffer full
  return Placed::overrun;
}

// Gives up gaps until at most that many frames wait behind one.
void Series::advance(size_t most_ahead) {
  while (!ahead_.empty() && (*ahead_.begin() == arrived_.frames || ahead_.size() > most_ahead)) {
    const int64_t number = ahead_.extract(ahead_.begin()).value();
    arrived_.frames = number + 1;
    if (!std::isnan(first_seconds_)) continue;
    if (const auto found = held_.find(number); found != held_.end()) {
      first_seconds_ = found->second.start_seconds;
    }
  }
  arrived_.is_final |= arrived_.frames == limit_;
  grown_.notify_all();
}

bool Series::has_gap() const {
  const std::scoped_lock lock(mutex_);
  return !ahead_.empty();
}

void Series::give_up_gaps() {
  const std::scoped_lock lock(mutex_);
  advance(0);
}

void Series::end() {
  const std::scoped_lock lock(mutex_);
  advance(0);
  arrived_ = {is_promised_ ? limit_ : arrived_.frames, true};
}

void Series::abandon() {
  const std::scoped_lock lock(mutex_);
  is_abandoned_ = true;
  held_.clear();
}

Arrived Series::arrived() const {
  const std::scoped_lock lock(mutex_);
  return arrived_;
}

Arrived Series::wait_beyond(int64_t frames, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  grown_.wait(lock, stop, [&] { return arrived_.frames > frames || arrived_.is_final; });
  if (stop.stop_requested()) advance(0);
  return arrived_;
}

bool Series::is_overrun(int64_t number) const {
  const auto after = overruns_.upper_bound(number);
  return after != overruns_.begin() && number < std::prev(after)->second;
}

EncodedFrame Series::open(int64_t number) const {
  std::unique_lock lock(mutex_);
  const auto found = held_.find(number);
  if (found == held_.end()) {
    if (is_overrun(number))
      throw FrameError(FrameStatus::overrun, "--buffer was full when it came");
    throw FrameError(FrameStatus::missing, "it did not come");
  }
  const Array array = found->second.array;
  std::shared_ptr<const void> message = found->second.message;
  lock.unlock();
  return frame_of(array, std::move(message));
}

void Series::release(const FrameSelection& frames) {
  // Freed after the lock, for which the receiver may be waiting.
  std::map<int64_t, HeldFrame> freed;
  const std::scoped_lock lock(mutex_);
  for (int64_t at = 0; at < frames.count; ++at) freed.insert(held_.extract(frames.number(at)));
}

std::optional<Clock::time_point> Series::arrival(int64_t number) const {
  const std::scoped_lock lock(mutex_);
  const auto found = held_.find(number);
  if (found == held_.end()) return std::nullopt;
  return found->second.arrival;
}

std::vector<double> Series::elapsed(const FrameSelection& frames) const {
  std::vector<double> seconds(frames.count, NAN);
  const std::scoped_lock lock(mutex_);
  for (int64_t at = 0; at < frames.count; ++at) {
    const auto found = held_.find(frames.number(at));
    if (found != held_.end()) seconds[at] = found->second.start_seconds - first_seconds_;
  }
  return seconds;
}

}  // namespace ringsum::stream
