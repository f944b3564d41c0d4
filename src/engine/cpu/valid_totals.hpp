// Each bin's constant sums, less the terms of a frame's invalid pixels.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/buffer.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

PixelSet shared_pixels(const PixelSet& one, const PixelSet& another);

// The constants that only BinSums need.
struct alignas(16) BinSizes {
  double count = 0;         // w
  double norm_squares = 0;  // (w n)^2

  BinSizes operator+(const BinSizes& other) const {
    return {count + other.count, norm_squares + other.norm_squares};
  }
  BinSizes operator-(const BinSizes& other) const {
    return {count - other.count, norm_squares - other.norm_squares};
  }
};

// As Plan::constants and Plan::magnitudes.
struct PlanSizes {
  explicit PlanSizes(const Plan& plan);

  std::vector<BinSizes> totals;
  std::vector<BinSizes> magnitudes;
};

// The constants that a spread needs.
struct BinShape {
  double norm = 0;  // these six as in Moments
  double weight = 0;
  double norm_squares = 0;
  double norm_cubes = 0;
  double weight_squares = 0;
  double pixels = 0;
  double dark = 0;          // w dark
  double dark_squares = 0;  // (w dark)^2
  double dark_norms = 0;    // (w dark)(w n)

  BinShape operator+(const BinShape& other) const;
  BinShape operator-(const BinShape& other) const;
};

// Likewise. The result does not depend on `threads`.
struct PlanShapes {
  PlanShapes(const Plan& plan, int threads);

  std::vector<BinShape> totals;
  std::vector<BinShape> magnitudes;
};

// Gaps and dead pixels are the same in every frame, so they are kept as a baseline, and only a
// frame's differences from it are worked out. The arithmetic is exact: a frame's result cannot
// depend on the baseline, nor on the frames before it. `Totals` is one of the three kinds of
// constants.
template <class Totals>
class ValidTotals {
 public:
  ValidTotals(const Plan& plan, std::span<const Totals> totals, std::span<const Totals> magnitudes);

  // Takes the pixels that two frames share as the baseline, and as the invalid ones. Returns the
  // bins in which the baseline has changed.
  std::vector<uint32_t> rebase(const PixelSet& one, const PixelSet& another);
  void move_to(const PixelSet& invalid);
  void move_to_baseline();

  Totals operator[](int64_t bin) const { return totals_[bin] - removed_[bin]; }
  const Totals& of_invalid(int64_t bin) const { return removed_[bin]; }

  // The bins in which the invalid pixels differ from the baseline.
  const std::vector<uint32_t>& changed_bins() const { return changed_bins_; }

 private:
  struct Change {
    uint32_t pixel;
    bool to_invalid;
  };

  void forget_changes();
  void apply(Change change);

  const Plan& plan_;
  std::span<const Totals> totals_;
  std::span<const Totals> magnitudes_;
  PixelSet baseline_;
  Buffer<Totals> removed_;
  std::vector<Change> changes_;
  std::vector<uint8_t> is_changed_;
  std::vector<uint32_t> changed_bins_;
  std::vector<Totals> removed_by_baseline_;  // for each of changed_bins_
};

}  // namespace ringsum::cpu
