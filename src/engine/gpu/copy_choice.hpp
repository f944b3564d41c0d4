// Which way bytes best get from the page cache to pinned memory, found by timing each.
//
// Read directly, they may stay in the last-level cache until the card fetches them. Short slots
// make that likelier, but each copy to the card costs the bus 4 us. If they do not stay, the host
// loads every line before overwriting it, and it is quicker to copy them with stores that bypass
// the cache. Any way can be a quarter faster than another, depending on the host and its load. All
// threads share the memory bus, so they change together.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <mutex>

namespace ringsum::gpu {

enum class CopyWay { long_direct, short_direct, past_cache };

// Thread-safe.
class CopyChoice {
 public:
  CopyWay way() const { return way_.load(std::memory_order_relaxed); }
  // `bytes` have been copied by `now`, which is in seconds from any origin.
  void count(size_t bytes, double now);

 private:
  std::atomic<CopyWay> way_ = CopyWay::long_direct;

  std::mutex mutex_;
  int phase_ = -1;  // none yet, then the trials and the use of their winner in turn
  double phase_start_ = -1;
  double bytes_ = 0;               // in this phase
  std::array<double, 3> rates_{};  // of each way, in bytes a second, summed over its trials
};

}  // namespace ringsum::gpu
