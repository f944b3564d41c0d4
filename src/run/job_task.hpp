// What a worker thread does with a batch of a job's rows: integrate, write and count.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "run/plan_cache.hpp"
#include "run/tally.hpp"
#include "schedule/dispatch.hpp"

namespace ringsum {

// Where a job's batches go, from many threads at once.
struct RowWriter {
  // `sums` is empty unless they are wanted, and then the rows have no intensity or errors.
  std::function<void(const Rows& rows, std::span<const BinSums> sums)> write;
  bool wants_sums = false;
  std::vector<bool> wanted_chunks{};  // as Sink's
};

// One of a plan's idle BatchRunners, or a new one. Unless it is given back, it is dropped.
class LentRunner {
 public:
  explicit LentRunner(PreparedPlan& prepared);

  BatchRunner& operator*() const { return *runner_; }
  BatchRunner* operator->() const { return runner_.get(); }
  void give_back();

 private:
  PreparedPlan& prepared_;
  std::unique_ptr<BatchRunner> runner_;
};

// As many as a batch's buffers should hold.
int64_t most_batch_rows(const Plan& plan, bool wants_sums);
// Tells the source of the frames from `first` to `end`, and of those that wait behind them.
void read_ahead(const Job& job, const RowQueue& rows, int64_t first, int64_t end);
// Writes and counts them, and releases their frames.
void store_rows(const Job& job, const Rows& rows, std::span<const BinSums> sums,
                const RowWriter& writer, Tally& tally);

// All its arguments outlive it.
class JobTask final : public Task {
 public:
  // Long rows that need their summed image share `threads` among them to add it up.
  JobTask(const Job& job, PreparedPlan& prepared, const RowQueue& rows, const RowWriter& writer,
          Tally& tally, int threads = 1);

  int64_t batch_rows(const Engine& engine) const override;
  std::optional<int64_t> integrate(RowRange range, HeldWorker& held,
                                   const std::function<bool()>& is_abandoned) override;
  Progress progress() const override;
  bool needs_cpu() const override { return needs_cpu_; }
  int most_cpu_threads() const override;

  // As `integrate`, with so many threads to add up an image on the CPU.
  std::optional<int64_t> integrate_on(int threads, RowRange range, HeldWorker& held,
                                      const std::function<bool()>& is_abandoned);
  // By integrate_on, in batches that are done or under way.
  int64_t frames_opened() const { return frames_opened_; }

 private:
  bool has_long_images() const;
  int threads_for_a_row(int64_t rows_taken);
  std::optional<int64_t> run(RowRange range, Worker& worker, int threads,
                             const std::function<bool()>& is_abandoned);

  const Job& job_;
  PreparedPlan& prepared_;
  const RowQueue& rows_;
  const RowWriter& writer_;
  Tally& tally_;
  const int threads_;
  const int64_t rows_to_do_;  // 0 if more are to come
  const bool needs_cpu_;
  std::atomic<int64_t> frames_opened_ = 0;

  mutable std::mutex mutex_;  // guards what follows
  int64_t rows_started_ = 0;
  int batches_under_way_ = 0;
  int cpu_threads_ = 0;
  int most_cpu_threads_ = 0;
};

}  // namespace ringsum
