#include "source/files/prefetcher.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "common/threads.hpp"

namespace ringsum {
namespace {

constexpr double bytes_ahead = 256e6;  // of the last frame that a worker has taken
constexpr double bytes_per_fetch = 4e6;
constexpr int64_t most_frames_ahead = 4096;
constexpr int64_t frames_between_probes = 64;
constexpr int fetches_in_doubt = 128;

// Each thread holds up to two descriptors.
size_t fetching_threads() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<rlim_t>(limit.rlim_cur / 32, 1, 16);
}

// A read from memory never sleeps. Unlike mincore and RWF_NOWAIT, this tells on any file system;
// unlike a clock, also on a busy machine.
long times_slept() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
}

}  // namespace

void Prefetcher::expect(const Upcoming& upcoming) {
  std::unique_lock lock(mutex_);
  if (fetches_to_go_ == 0) {
    frames_to_next_probe_ -= upcoming.taken;
    if (frames_to_next_probe_ > 0) return;
    frames_to_next_probe_ = frames_between_probes;
    lock.unlock();
    if (!is_cold(upcoming.first + (upcoming.taken - 1) * upcoming.step)) return;
    lock.lock();
    fetches_to_go_ = fetches_in_doubt;
  }
  enqueue(upcoming);
  const size_t wanted = std::min(fetching_threads(), queue_.size());
  threads_.reserve(wanted);
  while (threads_.size() < wanted) {
    std::jthread thread = try_thread([this](const std::stop_token& stop) { work(stop); });
    if (!thread.joinable()) break;  // the workers read what nobody has fetched
    threads_.push_back(std::move(thread));
  }
  wake_.notify_all();
}

bool Prefetcher::is_cold(int64_t frame) const try {
  std::vector<Extent> extents;
  locate_(frame, extents);
  if (extents.empty()) return false;
  const auto& [file, offset, size] = extents.back();
  uint8_t byte = 0;
  const long before = times_slept();
  file->read(offset + size / 2, {&byte, 1});
  return times_slept() != before;
} catch (const std::runtime_error&) {
  return false;
}

int64_t Prefetcher::frames_in(double bytes) const {
  return std::clamp<int64_t>(static_cast<int64_t>(bytes / frame_bytes_), 1, most_frames_ahead);
}

void Prefetcher::enqueue(const Upcoming& upcoming) {
  const auto [first, step, taken, waiting] = upcoming;
  const bool continues =
      first <= next_unqueued_ && next_unqueued_ <= first + (taken + waiting) * step;
  if (!continues) next_unqueued_ = first;
  const int64_t end = first + (taken + std::min(waiting, frames_in(bytes_ahead))) * step;
  for (; next_unqueued_ < end; next_unqueued_ += step) queue_.push_back(next_unqueued_);
  // If it lags this far, the workers have long read the oldest themselves.
  while (std::ssize(queue_) > 16 * most_frames_ahead) queue_.pop_front();
}

void Prefetcher::work(const std::stop_token& stop) try {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [&] { return !queue_.empty(); }) && !stop.stop_requested()) {
    const auto end =
        queue_.begin() + std::min<int64_t>(frames_in(bytes_per_fetch), std::ssize(queue_));
    const std::vector<int64_t> frames(queue_.begin(), end);
    queue_.erase(queue_.begin(), end);
    lock.unlock();
    const long before = times_slept();
    const uint64_t bytes = fetch(frames);
    const bool slept = times_slept() != before;
    lock.lock();
    if (bytes > 0) {
      frame_bytes_ =
          (frame_bytes_ + static_cast<double>(bytes) / static_cast<double>(frames.size())) / 2;
    }
    fetches_to_go_ = slept ? fetches_in_doubt : std::max(0, fetches_to_go_ - 1);
  }
} catch (const std::bad_alloc&) {
  // As if this thread had not started.
}

// Neighbouring frames make one request, together with any small gap between them.
uint64_t Prefetcher::fetch(const std::vector<int64_t>& frames) const try {
  constexpr uint64_t largest_gap = 16384;
  std::vector<Extent> extents;
  for (const int64_t frame : frames) locate_(frame, extents);
  uint64_t bytes = 0;
  for (auto next = extents.begin(); next != extents.end();) {
    const Extent& first = *next;
    uint64_t end = first.offset;
    for (; next != extents.end() && next->file == first.file && next->offset >= first.offset &&
           next->offset <= end + largest_gap;
         ++next) {
      end = std::max(end, next->offset + next->size);
    }
    first.file->fetch(first.offset, end - first.offset);
    bytes += end - first.offset;
  }
  return bytes;
} catch (const std::exception&) {
  return 0;
}

}  // namespace ringsum
