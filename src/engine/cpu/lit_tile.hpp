// The pixels of one tile that are integrated one by one: the lit ones of nearly dark frames, and
// in faint frames those of more than one count.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/cpu/frame_lane.hpp"
#include "plan/plan.hpp"

namespace ringsum::cpu {

class LitTile {
 public:
  explicit LitTile(const Plan& plan);

  // Takes those pixels out of the frame's current segment, at `first_pixel`, that are quicker one
  // by one. Which they are depends on this frame alone.
  void take(FrameLane& frame, size_t lane, int64_t first_pixel) {
    if (frame.kept_bits() != FrameLane::all_kept) list(frame, lane, first_pixel);
  }

  // Adds what was taken to sums[bin * stride + lane], in float64, and forgets it.
  void integrate(Accumulators sums, size_t stride);

 private:
  struct Lit {
    int64_t pixel;
    float value;
    uint32_t lane;
  };

  void list(FrameLane& frame, size_t lane, int64_t first_pixel);

  const Plan& plan_;
  std::vector<Lit> lit_;
};

}  // namespace ringsum::cpu
