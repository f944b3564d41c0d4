// Prepares the frames that are about to be asked for, in a thread of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <thread>

namespace ringsum {

class ReadAhead {
 public:
  // `prepare(frame)` returns how many frames from that one on are then ready, and does not throw.
  ReadAhead(int64_t frames, std::function<int64_t(int64_t)> prepare)
      : frames_(frames), prepare_(std::move(prepare)) {}

  // Thread-safe, and nearly always a single atomic load.
  void reached(int64_t frame);

 private:
  void work(const std::stop_token& stop);

  int64_t frames_;
  std::function<int64_t(int64_t)> prepare_;
  std::atomic<int64_t> next_call_ = 0;  // the frame at which the thread is told to go further
  std::mutex mutex_;
  std::condition_variable_any wake_;
  int64_t latest_ = 0;
  std::jthread thread_;  // last, so that it stops first
};

}  // namespace ringsum
