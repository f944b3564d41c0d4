// What the worker threads do in a job with several geometries. They take pieces, which are sorted
// so that those of one plan come together. A plan is built by the first thread that needs it, and
// dropped after its last piece. A pose with a single frame mostly needs none.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "run/merge_job.hpp"
#include "run/row_merger.hpp"
#include "run/tally.hpp"
#include "schedule/dispatch.hpp"

namespace ringsum {

// To the scheduler, each piece is a row. All its arguments outlive it.
class MergeTask final : public Task {
 public:
  // Lists the pieces of the rows that the sink lacks.
  MergeTask(const Options& options, const Job& job, const MergeJob& merge, Sink& sink,
            Tally& tally);

  int64_t pieces() const { return std::ssize(pieces_); }

  int64_t batch_rows(const Engine& engine) const override;
  std::optional<int64_t> integrate(RowRange range, HeldWorker& held,
                                   const std::function<bool()>& is_abandoned) override;
  Progress progress() const override;

 private:
  // One frame of one detector if rows are merged, and otherwise a row.
  struct Piece {
    int32_t detector = 0;
    int32_t pose = 0;
    int64_t index = 0;  // of that frame or row
    int64_t leaf = 0;   // as RowMerger::add takes it
    int64_t end = 0;    // of the run of pieces that share its plan
    bool is_done = false;
  };

  // The plan of a run of pieces.
  struct LivePlan {
    int64_t pieces_left = 0;
    int users = 0;
    std::mutex building;
    std::shared_ptr<PreparedPlan> prepared;
  };

  static auto order_of(const Piece& piece) {
    return std::tuple(piece.detector, piece.pose, piece.index);
  }

  void list_pieces(const std::vector<bool>& rows_done);
  void list_row(int64_t row);
  void share_threads();
  LivePlan& enter_plan(int64_t piece);
  void leave_plan(int64_t piece, int64_t pieces_done);
  PreparedPlan& prepare_plan(const Piece& piece, LivePlan& live);
  bool needs_no_plan(int64_t piece) const;
  std::optional<int64_t> integrate_on(HeldWorker& worker, RowRange run, PreparedPlan& prepared,
                                      const std::function<bool()>& is_abandoned);
  std::optional<int64_t> integrate_run(RowRange run, PreparedPlan& prepared, HeldWorker& held,
                                       const std::function<bool()>& is_abandoned);
  std::optional<int64_t> integrate_with_own_plan(RowRange run, HeldWorker& held,
                                                 const std::function<bool()>& is_abandoned);

  const Job& job_;
  const MergeJob& merge_;
  Sink& sink_;
  Tally& tally_;
  std::optional<RowMerger> merger_;
  std::vector<Piece> pieces_;
  int64_t plans_to_build_ = 0;
  int most_plans_ = 1;  // in use at once
  int threads_per_plan_ = 1;
  std::atomic<bool> skips_plans_ = false;  // for a pose with one frame
  std::atomic<int64_t> pieces_done_ = 0;

  std::mutex mutex_;  // guards what follows
  std::condition_variable plan_left_;
  std::map<int64_t, LivePlan> live_;  // by Piece::end
  int plans_in_use_ = 0;
};

}  // namespace ringsum
