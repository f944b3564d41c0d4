// A thread that waits for the storage, so that no worker has to.
#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

namespace ringsum {

class Ticker {
 public:
  ~Ticker() { stop(); }

  // Calls `tick` after each pause, until it throws. If no thread can be had it is never called.
  void start(std::chrono::milliseconds pause, std::function<void()> tick);
  // Waits for a tick that is under way. It can then be started again.
  void stop();
  // Throws what `tick` threw, if anything. Thread-safe.
  void rethrow();

 private:
  std::mutex mutex_;
  std::condition_variable stopping_;
  bool is_stopped_ = false;
  std::exception_ptr thrown_;
  std::thread thread_;
};

}  // namespace ringsum
