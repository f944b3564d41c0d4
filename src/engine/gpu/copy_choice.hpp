// Which way bytes best get from the page cache to pinned memory, found by timing both.
//
// Read directly, they may stay in the last-level cache until the card fetches them. If they do not,
// the host also loads every line before overwriting it, and it is quicker to copy them with
// stores that bypass the cache. Either way can be a quarter faster, depending on the host and its
// load. All threads share the memory bus, so they change together.
#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>

namespace ringsum::gpu {

// Thread-safe.
class CopyChoice {
 public:
  bool is_direct() const { return is_direct_.load(std::memory_order_relaxed); }
  // `bytes` have been copied by `now`, which is in seconds from any origin.
  void count(size_t bytes, double now);

 private:
  std::atomic<bool> is_direct_ = true;

  std::mutex mutex_;
  int phase_ = -1;  // none yet, then the trials and the use of their winner in turn
  double phase_start_ = -1;
  double bytes_ = 0;        // in this phase
  double direct_lead_ = 0;  // in bytes a second, summed over the trials
};

}  // namespace ringsum::gpu
