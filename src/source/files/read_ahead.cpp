#include "source/files/read_ahead.hpp"

#include <algorithm>

#include "common/threads.hpp"

namespace ringsum {
namespace {

constexpr int64_t frames_ahead = 4096;  // 80 ms at the fastest rates
constexpr int64_t frames_between_calls = 512;

}  // namespace

void ReadAhead::reached(int64_t frame) {
  if (frame < next_call_.load(std::memory_order_relaxed)) return;
  const std::scoped_lock lock(mutex_);
  latest_ = std::max(latest_, frame);
  next_call_.store(latest_ + frames_between_calls, std::memory_order_relaxed);
  // Without the thread, each worker prepares its own frames.
  if (!thread_.joinable())
    thread_ = try_thread([this](const std::stop_token& stop) { work(stop); });
  wake_.notify_one();
}

void ReadAhead::work(const std::stop_token& stop) try {
  int64_t ready = 0;
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [&] { return ready < latest_ + frames_ahead; })) {
    ready = std::max(ready, latest_);
    if (ready >= frames_ || stop.stop_requested()) return;
    lock.unlock();
    ready += std::max<int64_t>(prepare_(ready), 1);
    lock.lock();
  }
} catch (const std::bad_alloc&) {
  // As if there were no thread.
}

}  // namespace ringsum
