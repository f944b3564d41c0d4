// The rows of a job that no thread has taken yet. Thread-safe.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

namespace ringsum {

struct RowRange {
  int64_t first = 0;
  int64_t count = 0;
};

class RowQueue {
 public:
  void add(RowRange rows);
  void put_back(RowRange rows);
  // Says that about so many more rows will be added. Until it says 0, an empty queue is not the
  // end.
  void expect(int64_t rows);

  // Up to `most` consecutive rows from the front.
  std::optional<RowRange> take(int64_t most);

  // How many rows are held from `row` on, without a gap.
  int64_t held_from(int64_t row) const;
  int64_t held() const;
  int64_t left() const;  // held and expected

  // For one thread. Returns early if add, put_back, expect or wake has come since its last return.
  void wait(double seconds);
  void wake();

 private:
  void announce();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool has_changed_ = false;
  std::deque<RowRange> ranges_;
  int64_t held_ = 0;
  int64_t expected_ = 0;
};

}  // namespace ringsum
