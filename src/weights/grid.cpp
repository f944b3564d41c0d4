#include "weights/grid.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <span>
#include <vector>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "geometry/pixel_locator.hpp"
#include "weights/extent.hpp"

namespace ringsum {
namespace {

constexpr double radians_per_degree = std::numbers::pi / 180;
constexpr double infinity = std::numeric_limits<double>::infinity();

struct Coverage {
  Range radial{infinity, -infinity};
  Range chi{infinity, -infinity};
};

// An infinite value, such as d or log q on the beam, has no bin and stretches no axis.
void widen(Range& range, Range by) {
  if (by.low > -infinity && by.high < infinity) {
    range = {std::min(range.low, by.low), std::max(range.high, by.high)};
  }
}

// Whether every corner lies in `range` already, as most do.
bool all_within(std::span<const std::array<float, 4>> pixels, Range range) {
  const auto low = float(range.low), high = float(range.high);  // both came from corners
  int outside = 0;
  for (const std::array<float, 4>& corners : pixels) {
    for (const float corner : corners) outside |= (corner < low) | (corner > high);
  }
  return outside == 0;
}

void cover(Coverage& seen, const PixelRow& row, std::span<const uint8_t> masked, Split split,
           bool with_chi) {
  constexpr size_t columns_at_once = 64;
  for (size_t first = 0; first < masked.size(); first += columns_at_once) {
    const size_t count = std::min(columns_at_once, masked.size() - first);
    if (split == Split::full && all_within({&row.first.corners[first], count}, seen.radial) &&
        (!with_chi || all_within({&row.second.corners[first], count}, seen.chi))) {
      continue;
    }
    for (size_t column = first; column < first + count; ++column) {
      if (masked[column]) continue;
      widen(seen.radial, radial_extent(row, column, split));
      if (with_chi) widen(seen.chi, chi_extent(row, column, split));
    }
  }
}

Coverage measure_coverage(const Recipe& recipe, const Mask& mask, bool with_chi, int threads) {
  constexpr int64_t rows_at_once = 64;
  const Shape frame = recipe.frame;
  const Split split = recipe.binning.split;
  std::vector<Coverage> parts((frame.rows + rows_at_once - 1) / rows_at_once);
  parallel_for(std::ssize(parts), threads, [&](int64_t part, int) {
    PixelLocator locator(recipe.geometry, frame, recipe.binning.unit, recipe.flip_rows,
                         request_for(split, with_chi));
    Coverage seen;
    const int64_t end = std::min(frame.rows, (part + 1) * rows_at_once);
    for (int64_t index = part * rows_at_once; index < end; ++index) {
      cover(seen, locator.locate(index),
            std::span(mask.values).subspan(index * frame.columns, frame.columns), split, with_chi);
    }
    parts[part] = seen;
  });
  Coverage all;
  for (const Coverage& part : parts) {
    widen(all.radial, part.radial);
    widen(all.chi, part.chi);
  }
  return all;
}

GridAxis make_axis(Range range, int64_t bins, bool periodic = false) {
  constexpr double step = 1 + 0x1p-23;
  const double end = periodic ? range.high : range.high > 0 ? range.high * step : range.high / step;
  if (!(end > range.low)) {
    throw InputError("the pixels that are not masked span no range: give the range to use");
  }
  return {bins, range.low, range.high, end, (end - range.low) / bins, periodic};
}

double wrap_degrees(double angle) { return angle - 360 * std::floor((angle + 180) / 360); }

void limit_chi(Grid& grid, Range degrees, int64_t bins) {
  double span = degrees.high - degrees.low;
  if (span <= 0) span = span > -360 ? span + 360 : 360;
  const double wrapped = wrap_degrees(degrees.low);
  grid.chi_is_limited = true;
  grid.chi_wraps = wrapped + span > 180 + 1e-9;
  // A range that pyFAI can express gets pyFAI's axis; one across 180 degrees keeps the user's.
  const double low = grid.chi_wraps ? degrees.low : wrapped;
  grid.chi = make_axis({low * radians_per_degree, (low + span) * radians_per_degree}, bins,
                       grid.chi_wraps && span > 360 - 1e-9);
}

Axis scale_axis(Axis axis, const GridAxis& grid, double scale) {
  for (int64_t bin = 0; bin <= grid.bins; ++bin) {
    axis.edges.push_back((grid.low + bin * grid.width) * scale);
    if (bin < grid.bins) axis.centres.push_back((grid.low + (bin + 0.5) * grid.width) * scale);
  }
  return axis;
}

}  // namespace

Grid make_grid(const Recipe& recipe, const Mask& mask, int threads) {
  const Binning& binning = recipe.binning;
  const bool chi_is_open = binning.azimuthal_bins > 0 && !binning.azimuth_range;
  Coverage coverage;
  if (!binning.radial_range || chi_is_open) {
    coverage = measure_coverage(recipe, mask, chi_is_open, threads);
  }

  if (const auto& range = binning.radial_range) {
    coverage.radial = {std::min(range->low, range->high) / binning.unit.scale,
                       std::max(range->low, range->high) / binning.unit.scale};
  } else if (binning.unit.positive) {
    coverage.radial.low = std::max(coverage.radial.low, 0.0);
  }
  Grid grid;
  grid.radial = make_axis(coverage.radial, binning.radial_bins);

  if (binning.azimuth_range) {
    limit_chi(grid, *binning.azimuth_range, std::max<int64_t>(binning.azimuthal_bins, 1));
  } else if (chi_is_open) {
    constexpr double limit = std::numbers::pi_v<float>;
    grid.chi = make_axis({std::max(coverage.chi.low, -limit), std::min(coverage.chi.high, limit)},
                         binning.azimuthal_bins);
  }
  return grid;
}

std::vector<Reduction> make_reductions(const Grid& grid, const Recipe& recipe) {
  const Binning& binning = recipe.binning;
  const Unit& unit = binning.unit;
  const Axis radial = scale_axis({Axis::Kind::radial, std::string(unit.name),
                                  std::string(unit.long_name), std::string(unit.symbol)},
                                 grid.radial, unit.scale);
  if (binning.azimuthal_bins == 0) return {{"", {radial}, recipe.statistics}};
  const Axis chi = scale_axis({Axis::Kind::azimuthal, "chi_deg", "chi", "degrees"}, *grid.chi,
                              1 / radians_per_degree);
  std::vector<Reduction> reductions{{"", {chi, radial}, recipe.statistics}};
  if (binning.with_1d) reductions.push_back({pattern_of_cake, {radial}, recipe.statistics});
  return reductions;
}

}  // namespace ringsum
