// What the worker threads do in a job of long sums that add linearly. Any thread and device takes
// any piece of a row, and the one that brings the last piece writes the row.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "run/job_task.hpp"
#include "run/piece_queue.hpp"
#include "run/sum_tree.hpp"

namespace ringsum {

// Whether the job is for a SumTask. A row has the same bits in a JobTask if it is a single piece.
bool has_pieces(const Job& job, const Plan& plan);

// To the scheduler, each piece is a row. All its arguments outlive it.
class SumTask final : public Task {
 public:
  // `writer` wants no sums. `threads` is how many the job has.
  SumTask(const Job& job, PreparedPlan& prepared, RowQueue& rows, const RowWriter& writer,
          Tally& tally, int threads);

  WorkQueue& queue() { return queue_; }

  int64_t batch_rows(const Engine& engine) const override;
  std::optional<int64_t> integrate(RowRange range, HeldWorker& held,
                                   const std::function<bool()>& is_abandoned) override;
  Progress progress() const override;
  int most_cpu_threads() const override { return whole_rows_.most_cpu_threads(); }

 private:
  // As in Rows.
  struct OwnedRows {
    int64_t first = 0;
    int64_t count = 0;
    std::vector<float> intensity{};
    std::vector<float> errors{};
    std::vector<FrameStatus> statuses{};
    std::vector<int32_t> invalid_pixels{};
    std::vector<std::string> causes{};
    std::vector<int32_t> overloads{};

    void resize_frames(int64_t frames);
    void copy_frames(const Rows& from, int64_t first_frame, int64_t frames, int64_t to);
    Rows view() const;
  };

  struct OpenRow {
    explicit OpenRow(int64_t pieces) : tree(pieces) {}

    SumTree tree;
    // Its pieces do not add up to it, so the rest of them are passed over.
    std::atomic<bool> needs_image = false;
    std::atomic<int64_t> frames_done = 0;
    std::mutex mutex;  // guards what follows
    OwnedRows frames;
    std::vector<int64_t> doubtful_floors;  // bins
  };

  OpenRow& open_row(const RowPiece& piece);
  void close_row(int64_t row);
  std::span<const BinSums> note_frames(const RowPiece& piece, const BatchRunner& runner,
                                       const Rows& batch, int64_t at, int64_t first_frame);
  void add(int64_t number, const RowPiece& piece, std::span<const BinSums> sums, OwnedRows& whole);
  void append_row(const OwnedRows& row, const SumTree::Sums& total, int64_t pieces,
                  OwnedRows& whole) const;
  void write(const OwnedRows& whole) const;
  std::optional<int64_t> redo_from_image(int64_t row, HeldWorker& held,
                                         const std::function<bool()>& is_abandoned);
  void write_quotients(const Rows& row, std::span<const BinSums> sums) const;

  const Job& job_;
  PreparedPlan& prepared_;
  const RowQueue& rows_;
  const RowWriter& writer_;
  Tally& tally_;
  const int threads_;
  PieceQueue queue_;
  const RowWriter image_writer_;
  JobTask whole_rows_;
  std::atomic<int64_t> frames_in_pieces_ = 0;  // that are done, and count
  mutable int64_t progress_shown_ = 0;         // only the supervisor asks

  std::mutex mutex_;
  std::map<int64_t, OpenRow> open_rows_;
};

}  // namespace ringsum
