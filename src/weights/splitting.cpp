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

int64_t clamped_bin(double position, const GridAxis& axis) {
  return static_cast<int64_t>(std::clamp(position, 0.0, axis.bins - 1.0));
}

int64_t wrapped_bin(int64_t bin, const GridAxis& axis) {
  return axis.periodic ? (bin % axis.bins + axis.bins) % axis.bins : bin;
}

// An interval laid over an axis. What overhangs the axis goes to the edge bins. pyFAI
// rounds towards zero, so its first bin also takes what lies up to a bin below.
class Overlap {
 public:
  Overlap(Range extent, const GridAxis& axis, bool like_pyfai = false)
      : from_(axis.position(extent.low)), to_(axis.position(extent.high)) {
    if (!std::isfinite(to_ - from_)) return;
    if (axis.periodic) {
      first = floor_bin(from_);
      last = floor_bin(to_);
    } else if ((like_pyfai ? to_ > -1 : to_ >= 0) && from_ < axis.bins) {
      first = clamped_bin(from_, axis);
      last = clamped_bin(to_, axis);
    }
  }

  double share(int64_t bin) const {
    if (first == last) return 1;
    return ((bin == last ? to_ : bin + 1) - (bin == first ? from_ : bin)) / (to_ - from_);
  }

  void append(WeightList& out, int64_t bin_zero, double factor = 1) const {
    out.append(bin_zero + first, last - first + 1,
               [&](int64_t step) { return factor * share(first + step); });
  }

  int64_t first = 0;
  int64_t last = -1;

 private:
  double from_;
  double to_;
};

// A pixel near the beam can reach one sector from both sides of a periodic axis.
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

}  // namespace

Splitter::Splitter(const Grid& grid, const Recipe& recipe, PixelCoordinates& locator)
    : grid_(grid),
      split_(recipe.binning.split),
      seam_{locator.mirrored() ? -1.0 : 1.0, recipe.like_pyfai ? full_turn : 0},
      like_pyfai_(recipe.like_pyfai),
      has_cake_(recipe.binning.azimuthal_bins > 0),
      has_pattern_(!has_cake_ || recipe.binning.with_1d),
      first_pattern_bin_(recipe.binning.azimuthal_bins * recipe.binning.radial_bins),
      true_shares_(locator) {}

RowRequest Splitter::request(const Grid& grid, Split split) {
  return request_for(split, grid.chi || split == Split::full);
}

void Splitter::split(const PixelRow& row, size_t first_column, std::span<const uint8_t> masked,
                     WeightList& out, uint32_t* ends) {
  for (size_t done = 0; done < masked.size(); done += RingShares::most_pixels) {
    const int pixels = int(std::min<size_t>(masked.size() - done, RingShares::most_pixels));
    if (split_ == Split::full && has_pattern_) {
      ring_shares_.compute(row, first_column + done, pixels, grid_.radial, seam_);
    }
    const bool has_doubt = !like_pyfai_ && ring_shares_.any_is_doubtful();
    for (int pixel = 0; pixel < pixels; ++pixel) {
      const size_t column = first_column + done + pixel;
      if (masked[done + pixel] == 0) {
        if (split_ != Split::full) {
          split_box(row, column, out);
        } else if (!grid_.chi || split_quadrilateral_by_azimuth(row, column, out)) {
          const size_t first = out.size();
          quadrilateral_to_pattern(row, column, pixel, out);
          if (has_doubt) [[unlikely]] {
            mend_pattern(row, column, pixel, out, first);
          }
        }
      }
      ends[done + pixel] = out.size();
    }
  }
}

// The whole turns, in radians, that bring `chi` nearest to a range that wraps.
double Splitter::turns_towards_range(double chi) const {
  if (!grid_.chi_wraps) return 0;
  const double middle = (grid_.chi->low + grid_.chi->high) / 2;
  return full_turn * std::ceil((middle - chi) / full_turn - 0.5);
}

void Splitter::split_box(const PixelRow& row, size_t column, WeightList& out) {
  const Overlap rings(radial_extent(row, column, split_), grid_.radial, like_pyfai_);
  Range chi;
  if (grid_.chi) {
    chi = chi_extent(row, column, split_);
    const double turns = turns_towards_range(row.second.centres[column]);
    chi = {chi.low + turns, chi.high + turns};
  }
  if (has_cake_) {
    const size_t first = out.size();
    const Overlap sectors(chi, *grid_.chi, like_pyfai_);
    for (int64_t sector = sectors.first; sector <= sectors.last; ++sector) {
      const int64_t first_bin = wrapped_bin(sector, *grid_.chi) * grid_.radial.bins;
      rings.append(out, first_bin, sectors.share(sector));
    }
    if (sectors.last - sectors.first >= grid_.chi->bins) {
      merge_repeats(out, first);
      mend_rounding(out, first);
    }
  }
  const bool outside =
      grid_.chi_is_limited && (chi.high < grid_.chi->low || chi.low > grid_.chi->end);
  if (has_pattern_ && !outside) rings.append(out, first_pattern_bin_);
}

bool Splitter::split_quadrilateral_by_azimuth(const PixelRow& row, size_t column, WeightList& out) {
  const Corners radial = widened(row.first.corners[column]);
  Corners chi = widened(row.second.corners[column]);
  if (!std::isfinite((radial[0] + radial[1]) + (radial[2] + radial[3]))) return false;
  close_discontinuity(radial, chi, seam_);
  const double turns = turns_towards_range((chi[0] + chi[1] + chi[2] + chi[3]) / 4);
  for (double& corner : chi) corner += turns;
  const Range reach = corner_extent(chi);
  const double spread = reach.high - reach.low;
  if (!like_pyfai_ && is_under_the_beam(radial, spread)) [[unlikely]] {
    const bool inside = true_shares_.measure(column, spread, grid_.radial, &*grid_.chi);
    if (has_cake_) true_shares_.append(out, 0);
    return has_pattern_ && (inside || !grid_.chi_is_limited);
  }
  const bool outside = reach.high < grid_.chi->low || reach.low > grid_.chi->high;
  if (has_cake_ && !outside) {
    const size_t first = out.size();
    const bool has_area = quadrilateral_to_cake(radial, chi, out);
    if (!like_pyfai_ && !(has_area && mend_rounding(out, first))) [[unlikely]] {
      out.shorten(first);
      true_shares_.measure(column, spread, grid_.radial, &*grid_.chi);
      true_shares_.append(out, 0);
    }
  }
  return has_pattern_ && !(outside && grid_.chi_is_limited);
}

inline void Splitter::quadrilateral_to_pattern(const PixelRow& row, size_t column, int pixel,
                                               WeightList& out) {
  if (ring_shares_.has_no_area(pixel)) [[unlikely]] {
    // It is shared out by length instead.
    Overlap(corner_extent(row.first.corners[column]), grid_.radial).append(out, first_pattern_bin_);
  } else {
    out.append(first_pattern_bin_ + ring_shares_.first_ring(pixel), ring_shares_.span(),
               [&](int64_t step) { return ring_shares_.share(pixel, int(step)); });
  }
}

void Splitter::mend_pattern(const PixelRow& row, size_t column, int pixel, WeightList& out,
                            size_t first) {
  if (!ring_shares_.is_doubtful(pixel)) return;
  const double spread = ring_shares_.chi_spread(pixel);
  const Corners radial = widened(row.first.corners[column]);
  if (!is_under_the_beam(radial, spread) && mend_rounding(out, first)) return;
  out.shorten(first);
  true_shares_.measure(column, spread, grid_.radial, nullptr);
  true_shares_.append(out, first_pattern_bin_);
}

// Within each ring a side counts as level, at its mean height. That is pyFAI's approximation, and
// exact clipping would change a third of the weights on a coarse detector.
bool Splitter::quadrilateral_to_cake(Corners radial, Corners chi, WeightList& out) {
  const GridAxis& rings = grid_.radial;
  const GridAxis& sectors = *grid_.chi;
  const Range reach = corner_extent(radial);
  if (reach.high < rings.low || reach.low > rings.high) return true;
  const bool is_cut =
      reach.low < rings.low || reach.high > rings.high ||
      (!sectors.periodic && (lowest(chi) < sectors.low || highest(chi) > sectors.high));
  for (int corner = 0; corner < 4; ++corner) {
    radial[corner] = rings.position(std::clamp(radial[corner], rings.low, rings.high));
    chi[corner] = sectors.position(
        sectors.periodic ? chi[corner] : std::clamp(chi[corner], sectors.low, sectors.high));
  }
  const Range x = corner_extent(radial);
  const Range y = corner_extent(chi);
  if (x.low == x.high || y.low == y.high) return is_cut;
  const int64_t first_ring = floor_bin(x.low);
  const int64_t first_sector = floor_bin(y.low);
  const int64_t width = std::min(-floor_bin(-x.high), rings.bins) - first_ring;
  int64_t height = -floor_bin(-y.high) - first_sector;
  if (!sectors.periodic) height = std::min(height, sectors.bins - first_sector);

  cells_.assign(width * height, 0);
  const Side sides[] = {Side::from(radial, chi, 0), Side::from(radial, chi, 1),
                        Side::from(radial, chi, 2), Side::from(radial, chi, 3)};
  double area = 0;
  for (int64_t ring = 0; ring < width; ++ring) {
    const double left = first_ring + ring;
    for (const Side& side : sides) {
      const double from = bounded(side.x, left, left + 1);
      const double to = bounded(side.x_end, left, left + 1);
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
