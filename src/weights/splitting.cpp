#include "weights/splitting.hpp"

#include <algorithm>
#include <cmath>

#include "weights/extent.hpp"

namespace ringsum {
namespace {

// std::floor is a library call on baseline x86-64. `position` fits an integer.
int64_t floor_bin(double position) {
  const auto bin = static_cast<int64_t>(position);
  return bin - (position < bin);
}

int64_t wrapped_bin(int64_t bin, const GridAxis& axis) {
  return axis.is_whole_turn ? (bin % axis.bins + axis.bins) % axis.bins : bin;
}

// An interval laid over an axis. What overhangs the axis goes to the edge bins. pyFAI
// rounds towards zero, so its first bin also takes what lies up to a bin below.
class Overlap {
 public:
  Overlap(Range extent, const GridAxis& axis, bool like_pyfai = false)
      : axis_(axis), from_(axis.position(extent.low)), to_(axis.position(extent.high)) {
    if (!std::isfinite(to_ - from_)) return;
    if (axis.is_whole_turn) {
      first = floor_bin(from_);
      last = floor_bin(to_);
    } else if ((like_pyfai && axis.edges.empty() ? to_ > -1 : to_ >= 0) && from_ < axis.bins) {
      first = axis.bin_at(from_);
      last = axis.bin_at(to_);
    }
  }

  double share(int64_t bin) const {
    if (first == last) return 1;
    return ((bin == last ? to_ : axis_.edge(bin + 1)) - (bin == first ? from_ : axis_.edge(bin))) /
           (to_ - from_);
  }

  void append(WeightList& out, int64_t bin_zero, double factor = 1) const {
    out.append(bin_zero + first, last - first + 1,
               [&](int64_t step) { return factor * share(first + step); });
  }

  int64_t first = 0;
  int64_t last = -1;

 private:
  const GridAxis& axis_;
  double from_;
  double to_;
};

// A pixel near the beam can reach one sector from both sides of a whole turn.
void merge_repeats(WeightList& list, size_t first) {
  const std::span<Weight> out = list.all();
  std::sort(out.begin() + first, out.end(), [](Weight a, Weight b) { return a.bin < b.bin; });
  size_t kept = first;
  for (size_t index = first; index < out.size(); ++index) {
    if (kept > first && out[kept - 1].bin == out[index].bin) {
      out[kept - 1].value += out[index].value;
    } else {
      out[kept++] = out[index];
    }
  }
  list.shorten(kept);
}

// Makes proper shares of a pixel's weights, from `first` on, if only rounding has spoilt them: a
// float32 sliver can come out below 0. Returns false if they are further off.
bool rescale(WeightList& list, size_t first) {
  constexpr double most_rounding = 2e-3;
  const std::span<Weight> weights = list.all().subspan(first);
  double above = 0, below = 0;
  for (const Weight weight : weights) {
    (weight.value > 0 ? above : below) += weight.value;
  }
  if (below < -most_rounding) return false;
  size_t kept = 0;
  for (const Weight weight : weights) {
    if (weight.value > 0) weights[kept++] = {weight.bin, float(weight.value / above)};
  }
  list.shorten(first + kept);
  return true;
}

inline bool mend_rounding(WeightList& list, size_t first) {
  const auto is_share = [](Weight weight) { return weight.value > 0 && weight.value <= 1; };
  return std::ranges::all_of(list.all().subspan(first), is_share) || rescale(list, first);
}

Corners widened(const std::array<float, 4>& corners) {
  return {corners[0], corners[1], corners[2], corners[3]};
}

// The whole turns, in radians, that bring `angle` nearest to an axis that wraps.
double turns_towards(const GridAxis& axis, double angle) {
  if (!axis.wraps) return 0;
  return full_turn * std::ceil(((axis.low + axis.high) / 2 - angle) / full_turn - 0.5);
}

Range moved(Range range, double by) { return {range.low + by, range.high + by}; }

}  // namespace

Splitter::Splitter(const Grid& grid, Split split, bool like_pyfai, PixelCoordinates& coordinates)
    : grid_(grid),
      split_(split),
      seam_{
          grid.units.second.periodic(), coordinates.mirrored() ? -1.0 : 1.0,
          like_pyfai && grid.units.second.quantity == Quantity::chi && !grid.units.first.is_fibre()
              ? full_turn
              : 0},
      like_pyfai_(like_pyfai),
      reads_second_(grid.second || !grid.bands.empty()),
      cake_bins_(grid.cake_bins()),
      true_shares_(coordinates, grid) {}

RowRequest Splitter::request(const Grid& grid, Split split) {
  return request_for(split, grid.second || !grid.bands.empty() || split == Split::full);
}

void Splitter::split(const PixelRow& row, size_t first_column, std::span<const uint8_t> masked,
                     WeightList& out, uint32_t* ends) {
  const bool has_wedge = !row.across_wedge.empty();
  for (size_t done = 0; done < masked.size(); done += RingShares::most_pixels) {
    const int pixels = int(std::min<size_t>(masked.size() - done, RingShares::most_pixels));
    if (split_ == Split::full && grid_.has_pattern) {
      ring_shares_.compute(row, first_column + done, pixels, grid_.first, seam_);
      if (!reads_second_ && !has_wedge &&
          ring_shares_.append_if_plain(masked.subspan(done, pixels), out, ends + done)) {
        continue;
      }
    }
    for (int pixel = 0; pixel < pixels; ++pixel) {
      const size_t column = first_column + done + pixel;
      if (masked[done + pixel] == 0) {
        if (has_wedge && row.across_wedge[column] != 0) [[unlikely]] {
          split_by_area(column, spread_at_wedge(row, column), out);
        } else if (split_ != Split::full) {
          split_box(row, column, out);
        } else if (reads_second_) {
          split_quadrilateral(row, column, pixel, out);
        } else {
          quadrilateral_to_pattern(row, column, pixel, 0, out);
        }
      }
      ends[done + pixel] = out.size();
    }
  }
}

void Splitter::split_box(const PixelRow& row, size_t column, WeightList& out) {
  const Overlap rings(pixel_extent(row.first, column, split_), grid_.first, like_pyfai_);
  if (!reads_second_) return rings.append(out, 0);
  const Range extent = pixel_extent(row.second, column, split_, seam_.applies);
  const auto extent_on = [&](const GridAxis& axis) {
    return moved(extent, turns_towards(axis, row.second.centres[column]));
  };
  if (const auto& second = grid_.second) {
    const size_t first = out.size();
    const Overlap sectors(extent_on(*second), *second, like_pyfai_);
    for (int64_t sector = sectors.first; sector <= sectors.last; ++sector) {
      rings.append(out, wrapped_bin(sector, *second) * grid_.first.bins, sectors.share(sector));
    }
    if (sectors.last - sectors.first >= second->bins) {
      merge_repeats(out, first);
      mend_rounding(out, first);
    }
  }
  for (int64_t pattern = 0; pattern < grid_.patterns(); ++pattern) {
    if (!grid_.bands.empty()) {
      const GridAxis& band = grid_.bands[pattern];
      const Range reach = extent_on(band);
      if (!(reach.high >= band.low && reach.low <= band.end)) continue;
    }
    rings.append(out, first_bin_of(pattern));
  }
}

void Splitter::split_quadrilateral(const PixelRow& row, size_t column, int pixel, WeightList& out) {
  const Corners x = widened(row.first.corners[column]);
  Corners y = widened(row.second.corners[column]);
  if (!std::isfinite((x[0] + x[1]) + (x[2] + x[3]) + (y[0] + y[1]) + (y[2] + y[3]))) return;
  if (seam_.applies) close_discontinuity(x, y, seam_);
  const Range extent = corner_extent(y);
  const double middle = (y[0] + y[1] + y[2] + y[3]) / 4;
  const double spread = seam_.applies ? extent.high - extent.low : 0;
  if (!like_pyfai_ && is_under_the_beam(x, spread)) [[unlikely]] {
    return split_by_area(column, spread, out);
  }
  const auto touches = [&](const GridAxis& axis) {
    const Range reach = moved(extent, turns_towards(axis, middle));
    return reach.high >= axis.low && reach.low <= axis.high;
  };
  if (grid_.second && touches(*grid_.second)) {
    const double turns = turns_towards(*grid_.second, middle);
    for (double& corner : y) corner += turns;
    const size_t first = out.size();
    const bool has_area = quadrilateral_to_cake(x, y, out);
    if (!like_pyfai_ && !(has_area && mend_rounding(out, first))) [[unlikely]] {
      out.shorten(first);
      true_shares_.measure(column, spread, &*grid_.second);
      true_shares_.append(out, 0);
    }
  }
  for (int64_t pattern = 0; pattern < grid_.patterns(); ++pattern) {
    if (grid_.bands.empty() || touches(grid_.bands[pattern])) {
      quadrilateral_to_pattern(row, column, pixel, pattern, out);
    }
  }
}

void Splitter::split_by_area(size_t column, double spread, WeightList& out) {
  if (grid_.second) {
    true_shares_.measure(column, spread, &*grid_.second);
    true_shares_.append(out, 0);
  }
  for (int64_t pattern = 0; pattern < grid_.patterns(); ++pattern) {
    if (!grid_.bands.empty() && !true_shares_.measure(column, spread, &grid_.bands[pattern]))
      continue;
    true_shares_.measure(column, spread, nullptr);
    true_shares_.append(out, first_bin_of(pattern));
  }
}

// The widest angle that one side of the wedge can span: it is large only near the beam.
double Splitter::spread_at_wedge(const PixelRow& row, size_t column) const {
  if (!seam_.applies || !reads_second_) return 0;
  Corners angles = widened(row.second.corners[column]);
  if (grid_.units.second.jumps_at_wedge()) {
    for (double& angle : angles) angle = std::abs(angle);
  } else {
    close_discontinuity(widened(row.first.corners[column]), angles, {});
  }
  const double spread = highest(angles) - lowest(angles);
  return std::isfinite(spread) ? spread : 0;
}

inline void Splitter::quadrilateral_to_pattern(const PixelRow& row, size_t column, int pixel,
                                               int64_t pattern, WeightList& out) {
  const size_t first = out.size();
  const int64_t bin_zero = first_bin_of(pattern);
  if (ring_shares_.has_no_area(pixel)) [[unlikely]] {
    // It is shared out by length instead.
    Overlap(corner_extent(row.first.corners[column]), grid_.first).append(out, bin_zero);
  } else {
    out.append(bin_zero + ring_shares_.first_ring(pixel), ring_shares_.span(),
               [&](int64_t step) { return ring_shares_.share(pixel, int(step)); });
  }
  if (ring_shares_.is_doubtful(pixel) && !like_pyfai_) [[unlikely]] {
    mend_pattern(row, column, pixel, bin_zero, out, first);
  }
}

void Splitter::mend_pattern(const PixelRow& row, size_t column, int pixel, int64_t bin_zero,
                            WeightList& out, size_t first) {
  const double spread = ring_shares_.spread(pixel);
  const Corners radial = widened(row.first.corners[column]);
  if (!is_under_the_beam(radial, spread) && mend_rounding(out, first)) return;
  out.shorten(first);
  true_shares_.measure(column, spread, nullptr);
  true_shares_.append(out, bin_zero);
}

// Within each ring a side counts as level, at its mean height. That is pyFAI's approximation, and
// exact clipping would change a third of the weights on a coarse detector.
bool Splitter::quadrilateral_to_cake(Corners radial, Corners chi, WeightList& out) {
  const GridAxis& rings = grid_.first;
  const GridAxis& sectors = *grid_.second;
  const Range reach = corner_extent(radial);
  if (reach.high < rings.low || reach.low > rings.high) return true;
  const bool is_cut =
      reach.low < rings.low || reach.high > rings.high ||
      (!sectors.is_whole_turn && (lowest(chi) < sectors.low || highest(chi) > sectors.high));
  for (int corner = 0; corner < 4; ++corner) {
    radial[corner] = rings.position(std::clamp(radial[corner], rings.low, rings.high));
    chi[corner] = sectors.position(
        sectors.is_whole_turn ? chi[corner] : std::clamp(chi[corner], sectors.low, sectors.high));
  }
  const Range x = corner_extent(radial);
  const Range y = corner_extent(chi);
  if (x.low == x.high || y.low == y.high) return is_cut;
  const int64_t first_ring = rings.bin_at(x.low);
  const int64_t first_sector = floor_bin(y.low);
  const int64_t width = rings.bin_at(x.high) + 1 - first_ring;
  int64_t height = -floor_bin(-y.high) - first_sector;
  if (!sectors.is_whole_turn) height = std::min(height, sectors.bins - first_sector);

  cells_.assign(width * height, 0);
  const Side sides[] = {Side::from(radial, chi, 0), Side::from(radial, chi, 1),
                        Side::from(radial, chi, 2), Side::from(radial, chi, 3)};
  double area = 0;
  for (int64_t ring = 0; ring < width; ++ring) {
    const double left = rings.edge(first_ring + ring), right = rings.edge(first_ring + ring + 1);
    for (const Side& side : sides) {
      const double from = bounded(side.x, left, right);
      const double to = bounded(side.x_end, left, right);
      const double level = side.height((from + to) / 2) - first_sector;
      for (int64_t sector = 0; sector < height; ++sector) {
        const double part = (to - from) * bounded(level - sector, 0, 1);
        cells_[sector * width + ring] += part;
        area += part;
      }
    }
  }
  // Clamping can fold a pixel into a line, and rounding error is no area to share out.
  if (std::abs(area) <= 1e-12 * (x.high - x.low) * (y.high - y.low)) return is_cut;
  const size_t first = out.size();
  for (int64_t sector = 0; sector < height; ++sector) {
    const int64_t first_bin = wrapped_bin(first_sector + sector, sectors) * rings.bins + first_ring;
    out.append(first_bin, width,
               [&](int64_t ring) { return cells_[sector * width + ring] / area; });
  }
  if (height > sectors.bins) merge_repeats(out, first);
  return true;
}

}  // namespace ringsum
