// What the invalid pixels of a frame take away from each bin's constants.
#pragma once

#include <cstdint>
#include <vector>

#include "common/buffer.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

// Gaps and dead pixels are the same in every frame, so the ledger keeps them as a baseline, and
// books only how a frame differs from it. Its arithmetic is exact: a frame's result cannot depend
// on the baseline, nor on the frames before it.
class InvalidLedger {
 public:
  explicit InvalidLedger(const Plan& plan);

  // Takes the pixels that two frames share as the baseline, and as the invalid ones.
  void rebase(const PixelSet& one, const PixelSet& another);
  void move_to(const PixelSet& invalid);

  BinConstants valid(int64_t bin) const { return plan_.constants[bin] - removed_[bin]; }

  // The bins in which the invalid pixels differ from the baseline.
  const std::vector<uint32_t>& changed_bins() const { return changed_bins_; }

 private:
  struct Change {
    uint32_t pixel;
    bool to_invalid;
  };

  void forget_changes();
  void book(Change change);

  const Plan& plan_;
  PixelSet baseline_;
  Buffer<BinConstants> removed_;
  std::vector<Change> changes_;
  std::vector<uint8_t> is_changed_;
  std::vector<uint32_t> changed_bins_;
  std::vector<BinConstants> removed_by_baseline_;  // for each of changed_bins_
};

}  // namespace ringsum::cpu
