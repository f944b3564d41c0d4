// Whether a frame's overloads spoil a ring. Left out, they would make it read as its dimmer pixels.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum {

// For one thread at a time.
class SaturationCheck {
 public:
  explicit SaturationCheck(const Plan& plan) : plan_(plan) {}

  // The cause to flag the frame for; empty if there is none. `reopen` gives the frame, in case the
  // engine has not listed all its overloads. Throws FrameError.
  std::string judge(const FrameOutcome& outcome, const PixelFormat& format,
                    const std::function<EncodedFrame()>& reopen);

 private:
  struct Ring {
    double norm = 0;  // the sum of w n
    double overloaded_norm = 0;
    int64_t overloads = 0;
    int64_t last_pixel = -1;  // which a cake may split among several sectors
  };

  bool is_active(int64_t row, int64_t column) const;
  std::vector<uint32_t> find_overloads(const EncodedFrame& frame) const;
  std::vector<uint32_t> without_gaps(std::vector<uint32_t> pixels) const;
  std::string describe_worst_ring(const std::vector<uint32_t>& pixels, const PixelFormat& format);

  const Plan& plan_;
  std::vector<Ring> rings_;  // filled on first use
  // The numbers of overloads, too many to list, that proved harmless. Unmasked gaps give about the
  // same number in every frame, and decoding each again would take ten times as long.
  std::set<int64_t> harmless_counts_;
};

}  // namespace ringsum
