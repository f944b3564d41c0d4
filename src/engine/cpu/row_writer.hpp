// From the sums of frames that were integrated together to their result rows.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/cpu/frame_lane.hpp"
#include "engine/cpu/valid_totals.hpp"
#include "engine/engine.hpp"
#include "engine/error_rules.hpp"

namespace ringsum::cpu {

struct SummedFrames {
  std::span<const FrameLane> lanes;
  std::span<const int64_t> frames;  // of the batch, for each lane
  Accumulators sums;                // [bin * stride + lane]
  size_t stride;
};

class RowWriter {
 public:
  explicit RowWriter(const Plan& plan);

  // `sizes` is needed only for Batch::sums, unless they are of pieces.
  void start_batch(const PlanSizes* sizes);
  // Takes a batch's frames in order, and clears their sums. The last row is written by close_row.
  void add(const Batch& batch, const SummedFrames& summed);
  void close_row(const Batch& batch);
  float least_pixel_variance() const { return rules_.front().least_pixel_variance; }

 private:
  void write_frames(const Batch& batch, const SummedFrames& summed);
  void write_block(const Batch& batch, const SummedFrames& summed, const ErrorRules& rules,
                   int64_t first, int64_t end);
  void write_intensities(const Batch& batch, const SummedFrames& summed, float empty, int64_t first,
                         int64_t end) const;
  void write_bins(const Batch& batch, const SummedFrames& summed, size_t lane,
                  const ErrorRules& rules, int64_t first, int64_t end) const;
  void write_sums(const Batch& batch, const SummedFrames& summed, size_t lane,
                  ValidTotals<BinSizes>& sizes);
  void add_to_rows(const Batch& batch, const SummedFrames& summed);
  void add_to_row(const Batch& batch, const SummedFrames& summed, size_t first, size_t end);

  struct RowSums {
    double signal, variance, norm;
  };

  // A bin's constants in a lane whose invalid pixels there are not the baseline's.
  struct OwnConstants {
    BinConstants valid;
    uint32_t lane;
    uint32_t next;  // the bin's next such lane, as a place in own_constants_; 0 if there is none
  };

  const Plan& plan_;
  const std::vector<ErrorRules> rules_;  // for each reduction
  ValidTotals<BinConstants> valid_;
  std::optional<ValidTotals<BinSizes>> valid_sizes_;
  PixelSet last_lone_invalid_;
  // For each bin, a bit for each lane whose result there is written already.
  Buffer<uint16_t> written_lanes_;
  std::vector<std::pair<float*, float>> kept_results_;
  // Only where frames are added.
  Buffer<RowSums> row_sums_;  // zeros between rows
  std::vector<OwnConstants> own_constants_;
  Buffer<uint32_t> first_own_;  // for each bin, as OwnConstants::next
  PixelSet never_valid_;        // in the open row, for Poisson errors
  int64_t open_row_ = -1;
};

}  // namespace ringsum::cpu
