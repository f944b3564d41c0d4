// The bins' limits, in the units in which pixels are located.
#pragma once

#include <cstdint>
#include <optional>

#include "common/image.hpp"
#include "plan/reduction.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

// Equal bins from `low` to `end`.
struct GridAxis {
  int64_t bins = 1;
  double low = 0;
  double high = 0;  // as asked for, or the last pixel's value
  double end = 0;   // a float32 step above `high`, so that the last pixel falls inside, as in pyFAI
  double width = 0;
  bool periodic = false;  // a whole turn, whose last bin borders on its first

  // In bins, counted from `low`.
  double position(double value) const { return (value - low) / width; }
};

struct Grid {
  GridAxis radial;              // base unit
  std::optional<GridAxis> chi;  // radians; there with a cake or an azimuth range
  bool chi_is_limited = false;  // by an azimuth range
  bool chi_wraps = false;       // that range reaches across 180 degrees
};

// Limits that the recipe leaves open come from the pixels outside `mask`. Throws InputError.
Grid make_grid(const Recipe& recipe, const Mask& mask, int threads);

// The pattern or the cake, and then the pattern beside the cake if there is one.
std::vector<Reduction> make_reductions(const Grid& grid, const Recipe& recipe);

}  // namespace ringsum
