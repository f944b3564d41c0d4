// From the sums of frames that were integrated together to their result rows.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cpu/frame_lane.hpp"
#include "engine/cpu/valid_totals.hpp"
#include "engine/engine.hpp"
#include "engine/error_rules.hpp"

namespace ringsum::cpu {

struct SummedFrames {
  std::span<const FrameLane> lanes;
  std::span<const int64_t> frames;  // of the batch, for each lane
  BinSums sums;                     // [bin * stride + lane]
  size_t stride;
};

class RowWriter {
 public:
  explicit RowWriter(const Plan& plan);

  // Takes a batch's frames in order. The last row is written by close_row.
  void add(const Batch& batch, const SummedFrames& summed);
  void close_row(const Batch& batch);
  // Forgets a row that an exception left unfinished.
  void start_batch() { open_row_ = -1; }
  const ErrorRules& rules() const { return rules_; }

 private:
  void write_frames(const Batch& batch, const SummedFrames& summed);
  void write_bins(const Batch& batch, const SummedFrames& summed, size_t lane, int64_t first,
                  int64_t end) const;
  void add_to_row(const Batch& batch, const SummedFrames& summed, size_t lane);

  struct RowSums {
    double signal, variance, norm;
  };

  const Plan& plan_;
  const ErrorRules rules_;
  InvalidLedger ledger_;
  PixelSet last_lone_invalid_;
  // Only for rows of several frames.
  std::vector<RowSums> row_sums_;
  int64_t open_row_ = -1;
};

}  // namespace ringsum::cpu
