#include "weights/grid.hpp"

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <numbers>
#include <span>

#include "common/limits.hpp"
#include "common/parallel.hpp"
#include "ringsum/error.hpp"
#include "weights/extent.hpp"

namespace ringsum {
namespace {

constexpr double radians_per_degree = std::numbers::pi / 180;

// What a binning asks of one coordinate.
struct WantedAxis {
  Unit unit;
  int64_t bins;  // 0 for no axis
  std::optional<Range> range;

  bool is_open() const { return bins > 0 && !range; }
};

bool uses_second_unit(const Binning& binning) {
  return binning.second_bins > 0 || binning.second_range || !binning.sectors.empty();
}

// A pattern's shares are areas in a plane, whose other coordinate should run across the first.
Unit unit_across(const Unit& unit) {
  switch (unit.quantity) {
    case Quantity::chi:
      return find_unit("2th_rad");
    case Quantity::chigi:
      return find_unit("qtot_nm^-1");
    case Quantity::qip:
    case Quantity::qxgi:
      return find_unit("qygi_nm^-1");
    case Quantity::qygi:
      return find_unit("qxgi_nm^-1");
    case Quantity::exit_angle_vertical:
      return find_unit("exit_angle_horz_rad");
    case Quantity::exit_angle_horizontal:
      return find_unit("exit_angle_vert_rad");
    case Quantity::scattering_angle_vertical:
      return find_unit("scattering_angle_horz_rad");
    case Quantity::scattering_angle_horizontal:
      return find_unit("scattering_angle_vert_rad");
    default:
      return chi_radians;
  }
}

// Of chi and chigi together, chi needs the second place more: no pixel is left across chigi's seam.
bool swaps_axes(const Binning& binning) {
  return binning.unit.periodic() &&
         !(uses_second_unit(binning) && binning.second_unit.quantity == Quantity::chi);
}

// In the grid's order.
std::array<WantedAxis, 2> wanted_axes(const Binning& binning) {
  WantedAxis first{binning.unit, binning.radial_bins, binning.radial_range};
  if (const std::vector<double>& edges = binning.edges; !edges.empty()) {
    first = {binning.unit, std::ssize(edges) - 1, Range{edges.front(), edges.back()}};
  }
  WantedAxis second{uses_second_unit(binning) ? binning.second_unit : unit_across(binning.unit),
                    binning.second_bins, binning.second_range};
  if (!swaps_axes(binning)) return {first, second};
  second.bins = std::max<int64_t>(second.bins, 1);
  return {second, first};
}

// A value at or below `floor`, or an infinite one such as d on the beam, stretches no axis.
void widen(Range& range, Range by, double floor = -Coverage::infinity) {
  if (by.low > floor && by.high < Coverage::infinity) {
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

void cover(Range& seen, const RowCoordinate& of, std::span<const uint8_t> masked, Split split,
           bool periodic, double floor) {
  constexpr size_t columns_at_once = 64;
  for (size_t first = 0; first < masked.size(); first += columns_at_once) {
    const size_t count = std::min(columns_at_once, masked.size() - first);
    if (split == Split::full && all_within({&of.corners[first], count}, seen)) continue;
    for (size_t column = first; column < first + count; ++column) {
      if (masked[column] == 0) widen(seen, pixel_extent(of, column, split, periodic), floor);
    }
  }
}

GridAxis even_axis(Range range, int64_t bins, bool is_whole_turn = false) {
  constexpr double step = 1 + 0x1p-23;
  const double end = is_whole_turn    ? range.high
                     : range.high > 0 ? range.high * step
                                      : range.high / step;
  if (!(end > range.low)) {
    throw InputError("the pixels that are not masked span no range: give the range to use");
  }
  return {bins, range.low, range.high, end, (end - range.low) / bins, false, is_whole_turn};
}

GridAxis periodic_axis(Range degrees, int64_t bins) {
  double span = degrees.high - degrees.low;
  if (span <= 0) span = span > -360 ? span + 360 : 360;
  const double wrapped = degrees.low - 360 * std::floor((degrees.low + 180) / 360);
  const bool wraps = wrapped + span > 180 + 1e-9;
  // A range that pyFAI can express gets pyFAI's axis; one across 180 degrees keeps the user's.
  const double low = wraps ? degrees.low : wrapped;
  GridAxis axis = even_axis({low * radians_per_degree, (low + span) * radians_per_degree}, bins,
                            wraps && span > 360 - 1e-9);
  axis.wraps = wraps;
  return axis;
}

GridAxis make_axis(const WantedAxis& wanted, Range covered) {
  const int64_t bins = std::max<int64_t>(wanted.bins, 1);
  const Unit& unit = wanted.unit;
  if (const auto& range = wanted.range) {
    if (!unit.periodic())
      return even_axis({range->low / unit.scale, range->high / unit.scale}, bins);
    const double to_degrees = 180 / std::numbers::pi / unit.scale;
    return periodic_axis({range->low * to_degrees, range->high * to_degrees}, bins);
  }
  if (unit.positive) covered.low = std::max(covered.low, 0.0);
  constexpr double limit = std::numbers::pi_v<float>;
  if (unit.periodic()) covered = {std::max(covered.low, -limit), std::min(covered.high, limit)};
  return even_axis(covered, bins);
}

// In the user's unit. Empty for even bins.
std::vector<double> uneven_edges(const Binning& binning, const GridAxis& axis) {
  if (!binning.logarithmic) return binning.edges;
  const double scale = binning.unit.scale;
  const Range ends = binning.radial_range.value_or(Range{axis.low * scale, axis.high * scale});
  std::vector<double> edges(axis.bins + 1, ends.high);
  for (int64_t bin = 0; bin < axis.bins; ++bin) {
    edges[bin] = ends.low * std::pow(ends.high / ends.low, double(bin) / axis.bins);
  }
  return edges;
}

void make_uneven(GridAxis& axis, const std::vector<double>& edges, double scale) {
  if (edges.empty()) return;
  for (const double edge : edges) axis.edges.push_back(axis.position(edge / scale));
  axis.edges.front() = 0;
  axis.edges.back() = axis.bins;
  if (std::ranges::adjacent_find(axis.edges, std::not_fn(std::less<>())) != axis.edges.end()) {
    throw InputError(fmt::format(
        "the bins from {} to {} differ so much in width that some edges cannot be told apart",
        edges.front(), edges.back()));
  }
  for (int32_t whole = 0, bin = 0; whole <= axis.bins; ++whole) {
    while (bin + 1 < axis.bins && axis.edges[bin + 1] <= whole) ++bin;
    axis.bin_near.push_back(bin);
  }
}

// These two widen a ROI's axis of one bin, and return its Grid::roi_margin.
constexpr double margin_in_widths = 64;

int64_t add_uneven_margins(GridAxis& axis, const Unit& unit) {
  // Positions count from the lowest edge, so an end that is meant as open must not take their
  // digits. No pixel lies `far` below 0.
  const double far = 1e4 / unit.scale;
  const double low = std::max(axis.low, -far), end = std::min(axis.end, 1e30);
  const double margin = margin_in_widths * (end - low);
  const std::vector<double> edges{low - std::min(margin, far), low, end, end + margin};
  axis = even_axis({edges.front(), edges.back()}, 3);
  make_uneven(axis, edges, 1);
  return 1;
}

// The second axis is even, and holds at most a turn, so a wide ROI is cut into degrees.
int64_t add_even_margins(GridAxis& axis) {
  const double span = axis.end - axis.low, inner = std::ceil(span / radians_per_degree);
  const double width = span / inner;
  const double margin = std::min(margin_in_widths, std::floor((full_turn - span) / 2 / width));
  if (margin < 1) return 0;
  const double end = axis.end + margin * width;
  axis = {int64_t(inner + 2 * margin), axis.low - margin * width, end, end, width, true};
  return int64_t(margin);
}

int64_t count_regions(const SharedImage<float>& labels, int64_t bins) {
  if (labels.empty()) return 0;
  const double count = std::ranges::max(labels.values);
  if (count * bins <= limits::bins) return int64_t(count);
  throw InputError(
      fmt::format("the labels go up to {:.0f}, and that many regions of {} bins are past the limit "
                  "of {} bins: number them from 1 without gaps, or give fewer --bins",
                  count, bins, limits::bins));
}

Axis labelled_axis(const Unit& unit) {
  using enum Axis::Kind;
  return {.kind = unit.is_fibre()   ? fibre
                  : unit.periodic() ? azimuthal
                                    : radial,
          .unit = std::string(unit.name),
          .quantity = std::string(unit.long_name),
          .symbol = std::string(unit.symbol),
          .periodic = unit.periodic()};
}

Axis result_axis(const GridAxis& grid, const Unit& unit, std::vector<double> edges = {},
                 bool logarithmic = false) {
  Axis axis = labelled_axis(unit);
  for (size_t bin = 0; bin + 1 < edges.size(); ++bin) {
    const double low = edges[bin], high = edges[bin + 1];
    axis.centres.push_back(logarithmic ? std::sqrt(low * high) : (low + high) / 2);
  }
  axis.edges = std::move(edges);
  if (!axis.edges.empty()) return axis;
  for (int64_t bin = 0; bin <= grid.bins; ++bin) {
    axis.edges.push_back((grid.low + bin * grid.width) * unit.scale);
    if (bin < grid.bins) axis.centres.push_back((grid.low + (bin + 0.5) * grid.width) * unit.scale);
  }
  return axis;
}

Axis roi_axis(const Binning& binning) {
  const Unit& unit = binning.unit;
  const Range range = binning.radial_range.value_or(Range{});
  if (unit.periodic()) return result_axis(make_axis({unit, 1, range}, {}), unit);
  return result_axis({}, unit, {range.low, range.high});
}

Axis sector_axis(const Binning& binning) {
  Axis axis = labelled_axis(
      find_unit(binning.second_unit.quantity == Quantity::chi ? "chi_deg" : "chigi_deg"));
  axis.kind = Axis::Kind::sector;
  for (Range sector : binning.sectors) {
    if (sector.high <= sector.low) sector.high += sector.high - sector.low > -360 ? 360 : 720;
    axis.sectors.push_back(sector);
    axis.centres.push_back((sector.low + sector.high) / 2);
  }
  return axis;
}

Axis region_axis(int64_t regions) {
  Axis axis{.kind = Axis::Kind::region, .quantity = "region"};
  for (int64_t label = 1; label <= regions; ++label) axis.centres.push_back(label);
  return axis;
}

}  // namespace

void Coverage::add(const Coverage& other) {
  widen(first, other.first);
  widen(second, other.second);
}

Grid::Grid(const Binning& binning)
    : is_swapped(swaps_axes(binning)),
      units(wanted_axes(binning)[0].unit, wanted_axes(binning)[1].unit) {}

Coverage measure_coverage(const Recipe& recipe, const Binning& binning, const Mask& mask,
                          int threads) {
  const std::array<WantedAxis, 2> wanted = wanted_axes(binning);
  if (!wanted[0].is_open() && !wanted[1].is_open()) return {};
  constexpr int64_t rows_at_once = 64;
  const Shape frame = recipe.frame;
  const UnitPair units(wanted[0].unit, wanted[1].unit);
  std::vector<Coverage> parts((frame.rows + rows_at_once - 1) / rows_at_once);
  parallel_for(std::ssize(parts), threads, [&](int64_t part, int) {
    PixelLocator locator(recipe.geometry, frame, units, recipe.flip_rows,
                         request_for(binning.split, wanted[1].is_open()));
    Coverage seen;
    const int64_t end = std::min(frame.rows, (part + 1) * rows_at_once);
    for (int64_t y = part * rows_at_once; y < end; ++y) {
      const PixelRow& row = locator.locate(y);
      const auto masked = std::span(mask.values).subspan(y * frame.columns, frame.columns);
      cover(seen.first, row.first, masked, binning.split, false,
            binning.logarithmic ? 0 : -Coverage::infinity);
      if (!wanted[1].is_open()) continue;
      cover(seen.second, row.second, masked, binning.split, units.second.periodic(),
            -Coverage::infinity);
    }
    parts[part] = seen;
  });
  Coverage all;
  for (const Coverage& part : parts) all.add(part);
  return all;
}

Grid make_grid(const Binning& binning, const Coverage& coverage) {
  const auto [first, second] = wanted_axes(binning);
  Grid grid(binning);
  grid.first = make_axis(first, coverage.first);
  if (grid.first.wraps) {
    throw InputError(
        fmt::format("together with chi, a range of {} cannot cross 180 degrees", first.unit.name));
  }
  make_uneven(grid.first, uneven_edges(binning, grid.first), first.unit.scale);
  if (second.bins > 0) grid.second = make_axis(second, coverage.second);
  grid.has_pattern = !grid.second || (binning.with_1d && !grid.is_swapped);
  if (second.range) grid.bands.push_back(make_axis(second, {}));
  for (const Range sector : binning.sectors) grid.bands.push_back(periodic_axis(sector, 1));
  grid.regions = count_regions(binning.regions, grid.bins_per_region());
  if (binning.is_roi) {
    grid.roi_margin =
        grid.second ? add_even_margins(*grid.second) : add_uneven_margins(grid.first, first.unit);
  }
  return grid;
}

std::vector<Reduction> make_reductions(const Grid& grid, const Subentry& subentry) {
  const Binning& binning = subentry.binning;
  if (binning.is_roi) return {{subentry.name, {roi_axis(binning)}, subentry.statistics}};
  const GridAxis& fast = grid.is_swapped ? *grid.second : grid.first;
  const Axis last =
      result_axis(fast, binning.unit, uneven_edges(binning, fast), binning.logarithmic);
  std::vector<Axis> axes;
  if (binning.second_bins > 0) {
    axes = {result_axis(grid.is_swapped ? grid.first : *grid.second, binning.second_unit)};
  }
  if (!binning.sectors.empty()) axes = {sector_axis(binning)};
  if (grid.regions > 0) axes = {region_axis(grid.regions)};
  axes.push_back(last);
  std::vector<Reduction> reductions{{subentry.name, axes, subentry.statistics}};
  if (grid.second && grid.has_pattern) {
    reductions.push_back({pattern_of_cake, {last}, subentry.statistics});
  }
  return reductions;
}

}  // namespace ringsum
