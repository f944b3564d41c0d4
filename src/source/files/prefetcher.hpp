// Brings the next frames from storage into the page cache, with many requests in flight.
//
// Workers read a little of many frames at a time, which would leave the storage idle between their
// requests. While the files are in memory already, this costs a small read now and then, and no
// thread.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "source/files/stack.hpp"
#include "source/source.hpp"

namespace ringsum {

class Prefetcher {
 public:
  // `locate` is called from many threads. What it throws is ignored: the worker that opens the
  // frame meets the same error, and reports it.
  using Locate = std::function<void(int64_t frame, std::vector<Extent>& extents)>;

  explicit Prefetcher(Locate locate) : locate_(std::move(locate)) {}

  // Thread-safe.
  void expect(const Upcoming& upcoming);

 private:
  bool is_cold(int64_t frame) const;
  void enqueue(const Upcoming& upcoming);
  void work(const std::stop_token& stop);
  uint64_t fetch(const std::vector<int64_t>& frames) const;
  int64_t frames_in(double bytes) const;

  Locate locate_;
  std::mutex mutex_;  // guards what follows
  std::condition_variable_any wake_;
  int64_t frames_to_next_probe_ = 0;
  int fetches_to_go_ = 0;  // until it is taken that the files are in memory after all
  std::deque<int64_t> queue_;
  int64_t next_unqueued_ = -1;
  double frame_bytes_ = 4e6;           // a guess, until some have been fetched
  std::vector<std::jthread> threads_;  // last, so that they stop first
};

}  // namespace ringsum
