// Raw frames one at a time, as pyFAI hands them over, with an array for each sum and quotient.
// The numbers are those of Batch::sums, with far less memory traffic for each bin.
#pragma once

#include <span>
#include <vector>

#include "engine/cpu/frame_lane.hpp"
#include "engine/cpu/valid_totals.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

// Each has an element for each bin. The sums are as in BinSums.
struct Columns {
  double* signal;
  double* variance;
  double* norm;
  double* norm_squares;
  double* count;
  float* intensity;
  float* error;      // of the intensity
  float* deviation;  // of the pixels
};

// What the workers of a plan share. The plan follows pyFAI's rules, and has one reduction: a plain
// mean, with Poisson errors or none.
struct ColumnPlan {
  ColumnPlan(const Plan& source, int threads);

  const Plan& plan;
  size_t tile_pixels;  // the fastest kernel's
  PlanSizes sizes;
  // A cake's runs have a few quads each. Here they are sorted by length within each tile, so that
  // the processor foresees where they end.
  std::vector<TileWeights> tiles;
  Arena storage;
};

// For one thread at a time.
class ColumnWorker {
 public:
  ColumnWorker(const ColumnPlan& shared, const Kernel& kernel);

  // A quotient is `empty` in a bin without pixels, and so are all errors without an error model.
  FrameOutcome integrate(const EncodedFrame& frame, double exposure, float empty,
                         const Columns& out);

 private:
  void sum_frame(Accumulators sums);
  void follow_invalid_pixels();
  void copy_totals(size_t bin);
  void finish_bins(size_t first, size_t end, double exposure, float empty,
                   const Columns& out) const;

  const ColumnPlan& shared_;
  const Plan& plan_;
  const Kernel& kernel_;
  const bool is_poisson_;
  FrameLane lane_;
  SegmentScratch scratch_{};
  Buffer<float> values_;
  ValidTotals<BinConstants> valid_;
  ValidTotals<BinSizes> valid_sizes_;
  PixelSet last_invalid_;
  // The two ValidTotals, as the last frame left them.
  Buffer<double> dark_, weight_squares_, norm_, norm_squares_, count_;
};

}  // namespace ringsum::cpu
