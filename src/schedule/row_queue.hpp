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

// What the scheduler needs of a queue. Its rows are whatever the job's Task takes them for.
class WorkQueue {
 public:
  virtual ~WorkQueue() = default;

  // Up to `most` consecutive rows from the front.
  virtual std::optional<RowRange> take(int64_t most) = 0;
  virtual void put_back(RowRange rows) = 0;
  virtual int64_t held() const = 0;
  virtual int64_t left() const = 0;  // held and expected

  // For one thread. Returns early if rows, or a call of `wake`, have come since its last return.
  virtual void wait(double seconds) = 0;
  virtual void wake() = 0;
};

class RowQueue final : public WorkQueue {
 public:
  void add(RowRange rows);
  // Says that about so many more rows will be added. Until it says 0, an empty queue is not the
  // end. It ends a `wait`.
  void expect(int64_t rows);
  // How many rows are held from `row` on, without a gap.
  int64_t held_from(int64_t row) const;

  std::optional<RowRange> take(int64_t most) override;
  void put_back(RowRange rows) override;
  int64_t held() const override;
  int64_t left() const override;
  void wait(double seconds) override;
  void wake() override;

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
