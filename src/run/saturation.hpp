// Whether a frame's overloads spoil a ring. Left out, they would make it read as its dimmer pixels.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "plan/plan.hpp"
#include "run/ring_overloads.hpp"

namespace ringsum {

// If not, SaturationCheck finds no cause whatever the weights are, and reads none of them.
bool may_be_saturated(const FrameOutcome& outcome, const PixelFormat& format, int64_t pixels);

// For one thread at a time.
class SaturationCheck {
 public:
  explicit SaturationCheck(const Plan& plan) : plan_(plan), rings_(plan) {}

  // The cause to flag the frame for; empty if there is none. `reopen` gives the frame, in case the
  // engine has not listed all its overloads. Throws FrameError.
  std::string judge(const FrameOutcome& outcome, const PixelFormat& format,
                    const std::function<EncodedFrame()>& reopen);

 private:
  // Pixels that engines do not list. Unmasked gaps give about the same ones in every frame, and
  // decoding each frame again would take ten times as long.
  struct Harmless {
    std::vector<uint32_t> latest;
    std::set<int64_t> counts;  // of those that were mostly the same as the ones before

    bool has_about(int64_t count) const;
    void add(int64_t count, std::vector<uint32_t> pixels);
  };

  // Dead pixels are overloads in every frame. A few more, lying apart from them, cannot spoil a
  // ring.
  struct Usual {
    std::vector<uint32_t> pixels;  // a harmless frame's
    std::vector<bool> has;         // for each pixel
    int64_t most_in_a_ring = fewest_harmful_overloads;

    bool excuses(const std::vector<uint32_t>& found, Shape frame) const;
    void assign(const std::vector<uint32_t>& harmless, int64_t most, Shape frame);
  };

  std::vector<uint32_t> find_overloads(const EncodedFrame& frame, bool marks) const;
  // Returns one of rings_.
  std::optional<int64_t> spoilt_ring(const std::vector<uint32_t>& pixels, double share,
                                     bool may_be_gaps);

  const Plan& plan_;
  RingOverloads rings_;
  Usual usual_;
  Harmless harmless_overloads_;
  Harmless harmless_marks_;
};

}  // namespace ringsum
