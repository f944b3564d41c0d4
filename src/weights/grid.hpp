// The bins' limits, in the coordinates and units in which pixels are located.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "geometry/pixel_locator.hpp"
#include "plan/reduction.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

// Bins from `low` to `end`.
struct GridAxis {
  int64_t bins = 1;
  double low = 0;
  double high = 0;  // as asked for, or the last pixel's value
  double end = 0;   // a float32 step above `high`, so that the last pixel falls inside, as in pyFAI
  double width = 0;            // of the mean bin
  bool wraps = false;          // it reaches across 180 degrees
  bool is_whole_turn = false;  // and its last bin borders on its first
  // Of uneven bins: the edges as positions, and for each whole position the bin that holds it.
  std::vector<double> edges{};
  std::vector<int32_t> bin_near{};

  // In mean bins, counted from `low`. It is linear, so that shares are those in the unit itself.
  double position(double value) const { return (value - low) / width; }
  double edge(int64_t bin) const { return edges.empty() ? double(bin) : edges[bin]; }

  // The nearest, for a position outside.
  int64_t bin_at(double at) const {
    const auto whole = static_cast<int64_t>(std::clamp(at, 0.0, bins - 1.0));
    if (edges.empty()) return whole;
    const double* const next = edges.data() + 1;
    return std::upper_bound(next + bin_near[whole], next + bin_near[whole + 1], at) - next;
  }
};

// Only the second coordinate can wrap, and only the first can be uneven. So if the user's first
// axis is periodic the two change places, and I(chi) is a cake of one ring.
struct Grid {
  explicit Grid(const Binning& binning);  // only as far as the coordinates

  bool is_swapped;
  UnitPair units;
  GridAxis first;
  std::optional<GridAxis> second;  // of a cake or a map
  // The patterns along `first`, whose bins follow the cake's: one of all pixels, or one for each
  // band of the second coordinate.
  bool has_pattern = true;
  std::vector<GridAxis> bands;
  int64_t regions = 0;  // if any, each has all the bins above
  // An axis's end bins take what overhangs it. So a ROI's axis has this many more at each end,
  // which are dropped, and those between them are joined into one.
  std::optional<int64_t> roi_margin;

  bool has_wedge() const { return units.first.jumps_at_wedge() || units.second.jumps_at_wedge(); }
  int64_t cake_bins() const { return second ? second->bins * first.bins : 0; }
  int64_t patterns() const { return has_pattern ? std::max<int64_t>(std::ssize(bands), 1) : 0; }
  int64_t bins_per_region() const { return cake_bins() + patterns() * first.bins; }
  int64_t bins() const {
    return roi_margin ? 1 : std::max<int64_t>(regions, 1) * bins_per_region();
  }
};

// Of the pixels outside `mask`, in the coordinates whose range is open.
Coverage measure_coverage(const Recipe& recipe, const Binning& binning, const Mask& mask,
                          int threads);

// Throws InputError.
Grid make_grid(const Binning& binning, const Coverage& coverage);

// What the grid's bins mean: one reduction, and then the pattern beside a cake if there is one.
std::vector<Reduction> make_reductions(const Grid& grid, const Subentry& subentry);

}  // namespace ringsum
