#include "output/ticker.hpp"

#include <system_error>
#include <utility>

namespace ringsum {

void Ticker::start(std::chrono::milliseconds pause, std::function<void()> tick) try {
  is_stopped_ = false;
  thread_ = std::thread([this, pause, tick = std::move(tick)] {
    const auto is_due = [&] {
      std::unique_lock lock(mutex_);
      return !stopping_.wait_for(lock, pause, [&] { return is_stopped_; });
    };
    try {
      while (is_due()) tick();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      thrown_ = std::current_exception();
    }
  });
} catch (const std::system_error&) {
  return;
}

void Ticker::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = true;
  }
  stopping_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Ticker::rethrow() {
  const std::scoped_lock lock(mutex_);
  if (thrown_) std::rethrow_exception(thrown_);
}

}  // namespace ringsum
