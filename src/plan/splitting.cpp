#include "plan/splitting.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "plan/extent.hpp"

namespace ringsum {
namespace {

// Shares below this are rounding error in a cell that the pixel does not reach.
constexpr double negligible = 1e-10;

void append(std::vector<Weight>& out, int64_t bin, double share) {
  if (std::abs(share) > negligible) out.push_back({uint32_t(bin), float(share)});
}

// std::floor is a library call on baseline x86-64. `position` fits an integer.
int64_t floor_bin(double position) {
  const auto bin = static_cast<int64_t>(position);
  return bin - (position < bin);
}

int64_t clamped_bin(double position, const GridAxis& axis) {
  return static_cast<int64_t>(std::clamp(position, 0.0, axis.bins - 1.0));
}

int64_t wrapped_bin(int64_t bin, const GridAxis& axis) {
  return axis.periodic ? (bin % axis.bins + axis.bins) % axis.bins : bin;
}

// An interval laid over an axis. What overhangs the axis goes to the edge bins.
class Overlap {
 public:
  Overlap(Range extent, const GridAxis& axis)
      : from_(axis.position(extent.low)), to_(axis.position(extent.high)) {
    if (!std::isfinite(to_ - from_)) return;
    if (axis.periodic) {
      first = floor_bin(from_);
      last = floor_bin(to_);
    } else if (to_ >= 0 && from_ < axis.bins) {
      first = clamped_bin(from_, axis);
      last = clamped_bin(to_, axis);
    }
  }

  double share(int64_t bin) const {
    if (first == last) return 1;
    return ((bin == last ? to_ : bin + 1) - (bin == first ? from_ : bin)) / (to_ - from_);
  }

  int64_t first = 0;
  int64_t last = -1;

 private:
  double from_;
  double to_;
};

// A pixel near the beam can reach one sector from both sides of a periodic axis.
void merge_repeats(std::vector<Weight>& out, size_t first) {
  std::sort(out.begin() + first, out.end(), [](Weight a, Weight b) { return a.bin < b.bin; });
  size_t kept = first;
  for (size_t index = first; index < out.size(); ++index) {
    if (kept > first && out[kept - 1].bin == out[index].bin) {
      out[kept - 1].value += out[index].value;
    } else {
      out[kept++] = out[index];
    }
  }
  out.resize(kept);
}

// The straight sides of a quadrilateral, as heights over x.
struct Sides {
  Sides(const std::array<double, 4>& xs, const std::array<double, 4>& ys) : x(xs), y(ys) {
    for (int side = 0; side < 4; ++side) {
      const int next = (side + 1) % 4;
      x_end[side] = x[next];
      const double run = x[next] - x[side];
      slope[side] = (y[next] - y[side]) / (run == 0 ? 1 : run);
    }
  }

  double height(int side, double at) const { return y[side] + slope[side] * (at - x[side]); }

  // The signed area from x = `left` to `left` + 1. It is added up side by side in float32, as in
  // pyFAI. That errs no more than the float32 corners do, yet moves a sharp peak's flank by 4e-5.
  float area_in_ring(double left) const {
    std::array<double, 4> under{};
    for (int side = 0; side < 4; ++side) {
      const double from = std::min(std::max(x[side], left), left + 1);
      const double to = std::min(std::max(x_end[side], left), left + 1);
      under[side] = (to - from) * height(side, (from + to) / 2);
    }
    float area = 0;
    for (const double part : under) area = float(area + part);
    return area;
  }

  std::array<double, 4> x, y, x_end{}, slope{};
};

// Brings together the corners of a pixel that lies across 180 degrees. Such a pixel seems to turn
// the wrong way. The test is pyFAI's, lone half included: it decides the pixel under the beam.
void close_discontinuity(const std::array<double, 4>& radial, std::array<double, 4>& chi,
                         bool mirrored) {
  const double turn = 0.5 * (radial[2] - radial[0]) * (chi[3] - chi[1]) -
                      (chi[2] - chi[0]) * (radial[3] - radial[1]);
  if ((mirrored ? -turn : turn) <= 0) return;
  double mean = 0;
  for (double& corner : chi) {
    if (corner < 0) corner += full_turn;
    mean += corner / 4;
  }
  if (mean > std::numbers::pi) {
    for (double& corner : chi) corner -= full_turn;
  }
}

}  // namespace

Splitter::Splitter(const Grid& grid, const Binning& binning, bool mirrored)
    : grid_(grid),
      split_(binning.split),
      mirrored_(mirrored),
      has_cake_(binning.azimuthal_bins > 0),
      has_pattern_(!has_cake_ || binning.with_1d),
      first_pattern_bin_(binning.azimuthal_bins * binning.radial_bins) {}

RowRequest Splitter::request(const Grid& grid, Split split) {
  return request_for(split, grid.chi || split == Split::full);
}

void Splitter::split(const PixelRow& row, size_t column, std::vector<Weight>& out) {
  if (split_ == Split::full) {
    split_quadrilateral(row, column, out);
  } else {
    split_box(row, column, out);
  }
}

// The whole turns, in radians, that bring `chi` nearest to a range that wraps.
double Splitter::turns_towards_range(double chi) const {
  if (!grid_.chi_wraps) return 0;
  const double middle = (grid_.chi->low + grid_.chi->high) / 2;
  return full_turn * std::ceil((middle - chi) / full_turn - 0.5);
}

void Splitter::split_box(const PixelRow& row, size_t column, std::vector<Weight>& out) {
  const Overlap rings(radial_extent(row, column, split_), grid_.radial);
  Range chi;
  if (grid_.chi) {
    chi = chi_extent(row, column, split_);
    const double turns = turns_towards_range(row.chi[column]);
    chi = {chi.low + turns, chi.high + turns};
  }
  if (has_cake_) {
    const size_t first = out.size();
    const Overlap sectors(chi, *grid_.chi);
    for (int64_t sector = sectors.first; sector <= sectors.last; ++sector) {
      const int64_t first_bin = wrapped_bin(sector, *grid_.chi) * grid_.radial.bins;
      for (int64_t ring = rings.first; ring <= rings.last; ++ring) {
        append(out, first_bin + ring, sectors.share(sector) * rings.share(ring));
      }
    }
    if (sectors.last - sectors.first >= grid_.chi->bins) merge_repeats(out, first);
  }
  const bool outside =
      grid_.chi_is_limited && (chi.high < grid_.chi->low || chi.low > grid_.chi->end);
  if (has_pattern_ && !outside) {
    for (int64_t ring = rings.first; ring <= rings.last; ++ring) {
      append(out, first_pattern_bin_ + ring, rings.share(ring));
    }
  }
}

void Splitter::split_quadrilateral(const PixelRow& row, size_t column, std::vector<Weight>& out) {
  Corners radial{};
  Corners chi{};
  std::copy_n(row.corner_radial[column].begin(), 4, radial.begin());
  std::copy_n(row.corner_chi[column].begin(), 4, chi.begin());
  if (!std::isfinite((radial[0] + radial[1]) + (radial[2] + radial[3]))) return;
  close_discontinuity(radial, chi, mirrored_);
  if (grid_.chi) {
    const double turns = turns_towards_range((chi[0] + chi[1] + chi[2] + chi[3]) / 4);
    Corners turned = chi;
    for (double& corner : turned) corner += turns;
    const Range reach = corner_extent(turned);
    const bool outside = reach.high < grid_.chi->low || reach.low > grid_.chi->high;
    if (has_cake_ && !outside) quadrilateral_to_cake(radial, turned, out);
    if (outside && grid_.chi_is_limited) return;
  }
  if (has_pattern_) quadrilateral_to_pattern(radial, chi, out);
}

void Splitter::quadrilateral_to_pattern(const Corners& radial, const Corners& chi,
                                        std::vector<Weight>& out) {
  Corners x{};
  for (int corner = 0; corner < 4; ++corner) x[corner] = grid_.radial.position(radial[corner]);
  const Range reach = corner_extent(x);
  if (reach.high < 0 || reach.low >= grid_.radial.bins) return;
  const int64_t first = clamped_bin(reach.low, grid_.radial);
  const int64_t last = clamped_bin(reach.high, grid_.radial);
  if (first == last) {
    append(out, first_pattern_bin_ + first, 1);
    return;
  }
  const Sides sides(x, chi);
  cells_.resize(last - first + 1);
  double area = 0;
  for (int64_t ring = first; ring <= last; ++ring) {
    area += cells_[ring - first] = sides.area_in_ring(double(ring));
  }
  if (area == 0) {
    // A line in these coordinates: share it out by length.
    const Overlap rings(corner_extent(radial), grid_.radial);
    for (int64_t ring = first; ring <= last; ++ring) {
      append(out, first_pattern_bin_ + ring, rings.share(ring));
    }
    return;
  }
  const double per_area = 1 / area;
  for (int64_t ring = first; ring <= last; ++ring) {
    append(out, first_pattern_bin_ + ring, cells_[ring - first] * per_area);
  }
}

// Within each ring a side counts as level, at its mean height. That is pyFAI's approximation, and
// exact clipping would change a third of the weights on a coarse detector.
void Splitter::quadrilateral_to_cake(Corners radial, Corners chi, std::vector<Weight>& out) {
  const GridAxis& rings = grid_.radial;
  const GridAxis& sectors = *grid_.chi;
  const Range reach = corner_extent(radial);
  if (reach.high < rings.low || reach.low > rings.high) return;
  for (int corner = 0; corner < 4; ++corner) {
    radial[corner] = rings.position(std::clamp(radial[corner], rings.low, rings.high));
    chi[corner] = sectors.position(
        sectors.periodic ? chi[corner] : std::clamp(chi[corner], sectors.low, sectors.high));
  }
  const Range x = corner_extent(radial);
  const Range y = corner_extent(chi);
  if (x.low == x.high || y.low == y.high) return;
  const int64_t first_ring = floor_bin(x.low);
  const int64_t first_sector = floor_bin(y.low);
  const int64_t width = std::min(-floor_bin(-x.high), rings.bins) - first_ring;
  int64_t height = -floor_bin(-y.high) - first_sector;
  if (!sectors.periodic) height = std::min(height, sectors.bins - first_sector);

  cells_.assign(width * height, 0);
  const Sides sides(radial, chi);
  double area = 0;
  for (int64_t ring = 0; ring < width; ++ring) {
    const double left = first_ring + ring;
    for (int side = 0; side < 4; ++side) {
      const double from = std::clamp(sides.x[side], left, left + 1);
      const double to = std::clamp(sides.x_end[side], left, left + 1);
      const double level = sides.height(side, (from + to) / 2) - first_sector;
      for (int64_t sector = 0; sector < height; ++sector) {
        const double part = (to - from) * std::clamp(level - sector, 0.0, 1.0);
        cells_[sector * width + ring] += part;
        area += part;
      }
    }
  }
  // Clamping can fold a pixel into a line, and rounding error is no area to share out.
  if (std::abs(area) <= 1e-12 * (x.high - x.low) * (y.high - y.low)) return;
  const size_t first = out.size();
  for (int64_t sector = 0; sector < height; ++sector) {
    const int64_t first_bin = wrapped_bin(first_sector + sector, sectors) * rings.bins + first_ring;
    for (int64_t ring = 0; ring < width; ++ring) {
      append(out, first_bin + ring, cells_[sector * width + ring] / area);
    }
  }
  if (height > sectors.bins) merge_repeats(out, first);
}

}  // namespace ringsum
