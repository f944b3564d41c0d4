// TRANSITION: use Plan::reductions.
#pragma once

#include "plan/reduction.hpp"

namespace ringsum {

struct Axes {
  Axis radial;     // in the recipe's unit
  Axis azimuthal;  // degrees; empty without a cake
  bool has_pattern = true;

  int64_t cake_bins() const { return azimuthal.size() * radial.size(); }
  int64_t pattern_bins() const { return has_pattern ? radial.size() : 0; }
  int64_t bins() const { return cake_bins() + pattern_bins(); }
};

}  // namespace ringsum
