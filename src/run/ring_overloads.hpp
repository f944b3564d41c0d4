// How much of each ring a frame's overloads take, whatever a plan's axes are.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/buffer.hpp"
#include "plan/plan.hpp"

namespace ringsum {

// A "ring" is any set of bins that a user reads as one number:
// - each bin of a pattern, of a sector's or a region's pattern, and of a map;
// - each line across a cake, a map, or all sectors or regions, at one value of an axis that is not
//   periodic. A cake has only these: a spot that saturates one of its cells spoils no ring.
// Rings are numbered with the plan's bins first, and then the lines.
class RingOverloads {
 public:
  struct Worst {
    int64_t ring = 0;
    double share = 0;            // of its norm, among the rings with enough overloads to matter
    int64_t most_overloads = 0;  // in any ring
  };

  explicit RingOverloads(const Plan& plan) : plan_(plan) {}

  // Of pixels that have weights, each named once.
  Worst weigh(const std::vector<uint32_t>& pixels);
  // These two come after weigh.
  int64_t ring_of(uint32_t pixel) const;
  // In few digits, so that frames which fail alike are reported together.
  std::string name(int64_t ring) const;

 private:
  // Of one reduction: the number of the first line at a value of its last and of its first axis.
  struct Rings {
    const Reduction* reduction;
    bool has_bins = false;
    int64_t at_last = -1;
    int64_t at_first = -1;
  };
  struct Tally {
    double norm;  // the sum of w n over the overloads
    uint32_t overloads;
    uint32_t after_last_pixel;  // which may be split among several bins of a line
  };

  void number_rings();
  template <class Visit>
  void for_each_ring(int64_t bin, const Visit& visit) const;

  const Plan& plan_;
  // Filled on first use.
  std::vector<Rings> rings_;
  std::vector<double> line_norms_;
  Buffer<Tally> tallies_;  // all 0 between calls
};

}  // namespace ringsum
