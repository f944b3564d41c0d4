// What the invalid pixels of a frame take away from each bin's constants.
#pragma once

#include <cstdint>
#include <vector>

#include "common/buffer.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

// Gaps and dead pixels are the same in every frame, so the ledger books only the changes from one
// frame to the next. Its arithmetic is exact: a frame's result cannot depend on the one before.
class InvalidLedger {
 public:
  explicit InvalidLedger(const Plan& plan);

  void move_to(const PixelSet& invalid);

  BinConstants valid(int64_t bin) const { return plan_.constants[bin] - removed_[bin]; }

  // The bins that any move has changed since forget_changes.
  const std::vector<uint32_t>& changed_bins() const { return changed_bins_; }
  void forget_changes();

 private:
  void book(int64_t word, uint64_t before, uint64_t after);

  const Plan& plan_;
  PixelSet current_;
  Buffer<BinConstants> removed_;
  std::vector<uint8_t> is_changed_;
  std::vector<uint32_t> changed_bins_;
};

}  // namespace ringsum::cpu
