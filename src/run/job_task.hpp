// What a worker thread does with a batch of a job's rows: integrate, write and count.
#pragma once

#include <functional>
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

// All its arguments outlive it.
class JobTask final : public Task {
 public:
  JobTask(const Job& job, PreparedPlan& prepared, const RowQueue& rows, const RowWriter& writer,
          Tally& tally)
      : job_(job), prepared_(prepared), rows_(rows), writer_(writer), tally_(tally) {}

  int64_t batch_rows(const Engine& engine) const override;
  std::optional<int64_t> integrate(RowRange range, HeldWorker& held,
                                   const std::function<bool()>& is_abandoned) override;
  Progress progress() const override { return tally_.progress(); }

 private:
  std::unique_ptr<BatchRunner> take_runner();
  void read_ahead(RowRange range) const;

  const Job& job_;
  PreparedPlan& prepared_;
  const RowQueue& rows_;
  const RowWriter& writer_;
  Tally& tally_;
};

}  // namespace ringsum
