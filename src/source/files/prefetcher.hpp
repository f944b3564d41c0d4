// Brings the next frames from storage into the page cache, with many large requests in flight.
//
// Workers read a little of many frames at a time, which would leave the storage idle between their
// requests. So they wait here until a frame is whole. While the files are in memory already, this
// costs a small read now and then, and no thread.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "source/files/stack.hpp"
#include "source/source.hpp"

namespace ringsum {

// Thread-safe.
class Prefetcher {
 public:
  // `locate` is called from many threads. What it throws is ignored: the worker that opens the
  // frame meets the same error, and reports it.
  using Locate = std::function<void(int64_t frame, std::vector<Extent>& extents)>;

  explicit Prefetcher(Locate locate) : locate_(std::move(locate)) {}

  // No frame is fetched that has not been announced here.
  void expect(const Upcoming& upcoming);
  // Returns once the frame is in memory, and the next ones are on their way.
  void reach(int64_t frame);
  // Whether recent frames came from storage.
  bool is_fetching() const { return fetches_to_go_ > 0; }

 private:
  struct Fetch {
    enum class State : uint8_t { queued, running, done };

    FrameSelection frames;
    State state = State::queued;
  };

  bool is_cold(int64_t frame) const;
  uint64_t fetch(const FrameSelection& frames, bool& was_cold) const;
  void work(const std::stop_token& stop);
  // These need the mutex.
  int64_t expected_from(int64_t frame) const;
  int64_t frames_in(double bytes) const;
  std::shared_ptr<Fetch> queue_from(int64_t frame, int64_t count);
  void run(Fetch& own, std::unique_lock<std::mutex>& lock);

  Locate locate_;
  std::atomic<int64_t> frames_to_next_probe_ = 0;
  std::atomic<int> fetches_to_go_ = 0;  // until it is taken that the files are in memory after all

  std::mutex mutex_;  // guards what follows
  std::condition_variable_any queued_;
  std::condition_variable fetched_;
  int64_t step_ = 1, phase_ = 0;         // each expected frame % step_ is phase_
  std::map<int64_t, int64_t> expected_;  // runs that do not touch: the first frame, and the end
  std::map<int64_t, std::shared_ptr<Fetch>> fetches_;  // by first frame
  std::deque<std::shared_ptr<Fetch>> queue_;
  double frame_cost_ = 4e6;            // bytes; a guess, until some have been fetched
  std::vector<std::jthread> threads_;  // last, so that they stop first
};

}  // namespace ringsum
