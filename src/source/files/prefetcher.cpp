#include "source/files/prefetcher.hpp"

#include <algorithm>

#include "common/input_file.hpp"
#include "common/threads.hpp"

namespace ringsum {
namespace {

constexpr double bytes_ahead = 256e6;  // of each frame that is opened
constexpr double bytes_per_fetch = 8e6;
constexpr uint64_t least_request_cost = 128 << 10;  // bytes; bounds the requests of one fetch
constexpr int64_t most_frames_ahead = 16384;
constexpr int64_t frames_between_probes = 64;
constexpr int64_t probe_lead = 16;  // frames; nearer ones may have been read ahead by the system
constexpr int fetches_in_doubt = 64;
constexpr size_t most_fetches_kept = 4096;

// Each thread holds up to two descriptors.
size_t fetching_threads() { return std::clamp<uint64_t>(most_open_files() / 32, 1, 16); }

// Neighbouring frames make one request, together with any small gap between them.
void join_neighbours(std::vector<Extent>& extents) {
  constexpr uint64_t largest_gap = 16384;
  std::ranges::sort(extents, {}, [](const Extent& extent) {
    return std::pair(extent.file.get(), extent.offset);
  });
  std::vector<Extent> joined;
  for (Extent& next : extents) {
    Extent* const last = joined.empty() ? nullptr : &joined.back();
    if (last && last->file == next.file && next.offset <= last->offset + last->size + largest_gap) {
      last->size = std::max(last->size, next.offset + next.size - last->offset);
    } else {
      joined.push_back(std::move(next));
    }
  }
  extents = std::move(joined);
}

}  // namespace

void Prefetcher::expect(const Upcoming& upcoming) {
  const std::scoped_lock lock(mutex_);
  if (upcoming.step != step_ || upcoming.first % step_ != phase_) {
    step_ = upcoming.step;
    phase_ = upcoming.first % step_;
    expected_.clear();
    fetches_.clear();
  }
  const int64_t end = upcoming.first + (upcoming.taken + upcoming.waiting) * step_;
  auto run = expected_.upper_bound(upcoming.first);
  if (run == expected_.begin() || (--run)->second < upcoming.first) {
    run = expected_.emplace(upcoming.first, end).first;
  }
  run->second = std::max(run->second, end);
  for (auto next = std::next(run); next != expected_.end() && next->first <= run->second;) {
    run->second = std::max(run->second, next->second);
    next = expected_.erase(next);
  }
}

int64_t Prefetcher::expected_from(int64_t frame) const {
  const auto after = expected_.upper_bound(frame);
  if (after == expected_.begin() || frame % step_ != phase_) return 0;
  return std::max<int64_t>(std::prev(after)->second - frame, 0) / step_;
}

void Prefetcher::reach(int64_t frame) {
  if (fetches_to_go_ == 0 && --frames_to_next_probe_ > 0) return;
  std::unique_lock lock(mutex_);
  if (fetches_to_go_ == 0) {
    const int64_t lead = std::min(expected_from(frame), probe_lead);
    const int64_t probed = frame + (lead - 1) * step_;
    lock.unlock();
    // Until the answer is in, the other workers probe too, and so do not start on their own.
    if (lead == 0 || !is_cold(probed)) {
      frames_to_next_probe_ = frames_between_probes;
      return;
    }
    lock.lock();
    fetches_to_go_ = fetches_in_doubt;
  }
  const std::shared_ptr<Fetch> own = queue_from(frame, expected_from(frame));
  if (!own) return;
  if (own->state == Fetch::State::queued) run(*own, lock);
  fetched_.wait(lock, [&] { return own->state == Fetch::State::done; });
}

// If the second read waits too, the file system keeps nothing, and would read all twice.
bool Prefetcher::is_cold(int64_t frame) const try {
  std::vector<Extent> extents;
  locate_(frame, extents);
  if (extents.empty()) return false;
  const Extent& last = extents.back();
  const std::shared_ptr<const Descriptor> file = last.file->descriptor();
  const uint64_t middle = last.offset + last.size / 2;
  const bool waited = file->waits_for(middle);
  return waited && !file->waits_for(middle);
} catch (const std::runtime_error&) {
  return false;
}

int64_t Prefetcher::frames_in(double bytes) const {
  const auto most = static_cast<int64_t>(most_frames_ahead * bytes / bytes_ahead);
  return std::clamp<int64_t>(static_cast<int64_t>(bytes / frame_cost_), 1, most);
}

// `count` frames are expected from `frame` on. Returns the fetch that has it, if there are any.
std::shared_ptr<Prefetcher::Fetch> Prefetcher::queue_from(int64_t frame, int64_t count) {
  const int64_t end = frame + count * step_;
  const int64_t horizon = std::min(end, frame + frames_in(bytes_ahead) * step_);
  const auto end_of = [](const Fetch& some) { return some.frames.number(some.frames.count); };
  std::shared_ptr<Fetch> own;
  auto next = fetches_.upper_bound(frame);
  if (next != fetches_.begin() && end_of(*std::prev(next)->second) > frame) --next;
  for (int64_t at = frame; at < horizon; at = end_of(*next++->second)) {
    if (next == fetches_.end() || next->first > at) {
      const int64_t free_end = next == fetches_.end() ? end : std::min(end, next->first);
      const int64_t frames = std::min(frames_in(bytes_per_fetch), (free_end - at) / step_);
      next = fetches_.emplace_hint(next, at, std::make_shared<Fetch>(Fetch{{at, step_, frames}}));
      if (own) {
        queue_.push_back(next->second);
        queued_.notify_one();
      }
    }
    if (!own) own = next->second;
  }
  while (fetches_.size() > most_fetches_kept) fetches_.erase(fetches_.begin());

  while (threads_.size() < queue_.size() && threads_.size() < fetching_threads()) {
    threads_.reserve(threads_.size() + 1);
    std::jthread thread = try_thread([this](const std::stop_token& stop) { work(stop); });
    if (!thread.joinable()) break;
    threads_.push_back(std::move(thread));
  }
  if (threads_.empty()) queue_.clear();  // each worker does its own
  return own;
}

void Prefetcher::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (queued_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const std::shared_ptr<Fetch> own = std::move(queue_.front());
    queue_.pop_front();
    if (own->state == Fetch::State::queued) run(*own, lock);
  }
}

void Prefetcher::run(Fetch& own, std::unique_lock<std::mutex>& lock) {
  own.state = Fetch::State::running;
  lock.unlock();
  bool was_cold = false;
  const uint64_t cost = fetch(own.frames, was_cold);
  lock.lock();
  own.state = Fetch::State::done;
  fetched_.notify_all();
  if (cost > 0) frame_cost_ = (frame_cost_ + double(cost) / double(own.frames.count)) / 2;
  fetches_to_go_ = was_cold ? fetches_in_doubt : std::max(0, fetches_to_go_ - 1);
}

// Returns the cost. All requests are made before any is waited for.
uint64_t Prefetcher::fetch(const FrameSelection& frames, bool& was_cold) const try {
  std::vector<Extent> extents;
  const auto sparing_others = [](const auto& action) {
    try {
      action();
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
    }
  };
  for (int64_t index = 0; index < frames.count; ++index) {
    sparing_others([&] { locate_(frames.number(index), extents); });
  }
  join_neighbours(extents);
  uint64_t cost = 0;
  for (const Extent& extent : extents) {
    cost += std::max(extent.size, least_request_cost);
    sparing_others([&] {
      was_cold |= extent.file->descriptor()->request(extent.offset, extent.size, frames.step == 1);
    });
  }
  for (const Extent& extent : extents) {
    sparing_others(
        [&] { was_cold |= extent.file->descriptor()->fetch(extent.offset, extent.size); });
  }
  return cost;
} catch (const std::exception&) {
  return 0;
}

}  // namespace ringsum
