// One batch's buffers, and the way from a run of rows through a worker to their results.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "common/buffer.hpp"
#include "engine/engine.hpp"
#include "output/sink.hpp"
#include "run/job.hpp"
#include "run/piece_queue.hpp"
#include "run/saturation.hpp"
#include "schedule/row_queue.hpp"

namespace ringsum {

class BatchRunner {
 public:
  // `plan` is the workers' own, and outlives it.
  explicit BatchRunner(const Plan& plan) : plan_(plan), saturation_(plan) {}

  // The result lasts until the next call. There is none if `is_abandoned`, which is asked before
  // each frame, says so. Its chunks are the worker's. `threads` is Batch's. Throws DeviceError or
  // RunError.
  std::optional<Rows> run(const Job& job, RowRange rows, Worker& worker, bool wants_sums,
                          const std::function<bool()>& is_abandoned,
                          const std::vector<bool>& wanted_chunks = {}, int threads = 1);
  // The same for the sums of consecutive pieces. The result tells only what became of the frames.
  std::optional<Rows> run_pieces(const Job& job, std::span<const RowPiece> pieces, Worker& worker,
                                 const std::function<bool()>& is_abandoned);
  // Of the last call, if it wanted them. Its rows then have no intensity or errors.
  std::span<const BinSums> sums() const { return sums_; }
  std::span<const FrameOutcome> outcomes() const { return outcomes_; }

 private:
  // Returns false if it was abandoned.
  bool integrate(const Job& job, int64_t first_frame, int64_t frames, bool has_pieces, int threads,
                 Worker& worker, const std::function<bool()>& is_abandoned);
  void flag_saturated(const Job& job, int64_t first_frame);
  void redo_without_flagged(const Job& job, int64_t first_frame, const Batch& batch, int64_t row,
                            Worker& worker);
  Rows results(RowRange rows);

  const Plan& plan_;
  SaturationCheck saturation_;
  std::vector<PixelFormat> formats_;
  std::vector<double> exposures_;
  std::vector<int64_t> row_ends_;
  std::vector<FrameOutcome> outcomes_;
  Buffer<float> floats_;  // the pages of rows that come compressed are never touched
  std::span<float> intensity_;
  std::span<float> errors_;
  std::vector<RowChunks> chunks_;
  std::vector<BinSums> sums_;
  std::vector<FrameStatus> statuses_;
  std::vector<int32_t> invalid_pixels_;
  std::vector<std::string> causes_;
  std::vector<int32_t> overloads_;
};

}  // namespace ringsum
