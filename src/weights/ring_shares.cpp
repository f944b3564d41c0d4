#include "weights/ring_shares.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "geometry/widest_vectors.hpp"

namespace ringsum {

template <bool periodic>
inline void RingShares::find_sides(const GridAxis& rings, SeamTest seam) {
  const double start = rings.low, width = rings.width;  // copies cannot change within the loop
  const auto bins = double(rings.bins);
  for (int pixel = 0; pixel < most_pixels; ++pixel) {
    Corners radial{}, x{}, y{};
    for (int corner = 0; corner < 4; ++corner) {
      radial[corner] = xs_[pixel][corner];
      x[corner] = (radial[corner] - start) / width;
      y[corner] = ys_[pixel][corner];
    }
    double probe = (radial[0] + radial[1]) + (radial[2] + radial[3]);
    if constexpr (periodic) {
      close_discontinuity(radial, y, seam);
      spread_[pixel] = highest(y) - lowest(y);
    } else {
      // Small heights keep the digits of the float32 areas.
      probe += (y[0] + y[1]) + (y[2] + y[3]);
      y = {0, y[1] - y[0], y[2] - y[0], y[3] - y[0]};
    }
    for (int corner = 0; corner < 4; ++corner) {
      const Side side = Side::from(x, y, corner);
      x_[corner][pixel] = side.x;
      y_[corner][pixel] = side.y;
      slope_[corner][pixel] = side.slope;
    }
    const bool finite = std::abs(probe) < std::numeric_limits<double>::infinity();
    const double low = finite ? lowest(x) : bins;
    const double high = finite ? highest(x) : bins;
    const double inside = (high < 0 ? 0.0 : 1.0) * (low < bins ? 1.0 : 0.0);
    first_[pixel] = int32_t(bounded(low, 0, bins - 1));
    count_[pixel] = (int32_t(bounded(high, 0, bins - 1)) - first_[pixel] + 1) * int32_t(inside);
    area_[pixel] = 0;
  }
}

void RingShares::find_uneven_rings(const GridAxis& rings) {
  for (int pixel = 0; pixel < most_pixels; ++pixel) {
    if (count_[pixel] == 0) continue;
    const Corners x{x_[0][pixel], x_[1][pixel], x_[2][pixel], x_[3][pixel]};
    first_[pixel] = int32_t(rings.bin_at(lowest(x)));
    count_[pixel] = int32_t(rings.bin_at(highest(x))) - first_[pixel] + 1;
  }
}

// The signed area within a ring is added up side by side in float32, as in pyFAI. That errs no more
// than the float32 corners do, yet moves a sharp peak's flank by 4e-5.
template <class Edge>
inline void RingShares::find_areas(int step, const Edge& edge, float* __restrict areas) {
  for (int pixel = 0; pixel < most_pixels; ++pixel) {
    const double left = edge(first_[pixel] + step), right = edge(first_[pixel] + step + 1);
    float area = 0;
    for (int corner = 0; corner < 4; ++corner) {
      const Side side{x_[corner][pixel], y_[corner][pixel], x_[(corner + 1) % 4][pixel],
                      slope_[corner][pixel]};
      const double from = bounded(side.x, left, right);
      const double to = bounded(side.x_end, left, right);
      area = float(area + (to - from) * side.height((from + to) / 2));
    }
    // Within one ring, a pixel needs no area of its own.
    area = count_[pixel] == 1 ? 1 : area;
    area_[pixel] += areas[pixel] = step < count_[pixel] ? area : 0;
  }
}

inline void RingShares::find_doubtful() {
  float per_area[most_pixels], least[most_pixels];
  for (int pixel = 0; pixel < most_pixels; ++pixel) {
    per_area[pixel] = float(per_area_[pixel]);
    least[pixel] = float(1 - spread_[pixel]);
  }
  for (int step = 0; step < span_; ++step) {
    const float* const areas = &areas_[size_t(step) * most_pixels];
    for (int pixel = 0; pixel < most_pixels; ++pixel) {
      const float share = areas[pixel] * per_area[pixel];
      least[pixel] = share < least[pixel] ? share : least[pixel];
    }
  }
  for (int pixel = 0; pixel < most_pixels; ++pixel) doubtful_[pixel] = least[pixel] < 0;
}

void RingShares::compute(const PixelRow& row, size_t first_column, int pixels,
                         const GridAxis& rings, SeamTest seam) {
  std::copy_n(&row.first.corners[first_column], pixels, xs_);
  std::copy_n(&row.second.corners[first_column], pixels, ys_);
  with_widest_vectors([&] {
    seam.applies ? find_sides<true>(rings, seam) : find_sides<false>(rings, seam);
    if (!rings.edges.empty()) find_uneven_rings(rings);
    int span = 0;
    for (int pixel = 0; pixel < pixels; ++pixel) span = std::max(span, count_[pixel]);
    span_ = span;
  });
  if (areas_.size() < size_t(span_) * most_pixels) areas_.resize(size_t(span_) * most_pixels);
  with_widest_vectors([&] {
    const auto even = [](int32_t ring) { return double(ring); };
    const auto uneven = [edges = rings.edges.data(), last = int32_t(rings.bins)](int32_t ring) {
      return edges[ring < last ? ring : last];
    };
    for (int step = 0; step < span_; ++step) {
      float* const areas = &areas_[size_t(step) * most_pixels];
      rings.edges.empty() ? find_areas(step, even, areas) : find_areas(step, uneven, areas);
    }
    for (int pixel = 0; pixel < most_pixels; ++pixel) {
      per_area_[pixel] = 1 / (area_[pixel] == 0 ? 1 : area_[pixel]);
    }
    find_doubtful();
  });
}

bool RingShares::append_if_plain(std::span<const uint8_t> masked, WeightList& out, uint32_t* ends) {
  const size_t places = size_t(span_) * most_pixels;
  if (weights_.size() < places) weights_.resize(places);
  uint8_t left_out[most_pixels];
  std::ranges::fill(left_out, 1);
  std::ranges::copy(masked, left_out);
  int32_t is_odd = 0;
  with_widest_vectors([&] {
    double scale[most_pixels];
    int32_t odd = 0;
    for (int pixel = 0; pixel < most_pixels; ++pixel) {
      const int32_t is_in = left_out[pixel] == 0;
      odd |= is_in & (doubtful_[pixel] | (int32_t(count_[pixel] > 1) & int32_t(area_[pixel] == 0)));
      scale[pixel] = per_area_[pixel] * is_in;
    }
    is_odd = odd;
    for (int step = 0, span = span_; step < span; ++step) {
      const float* __restrict const areas = &areas_[size_t(step) * most_pixels];
      Weight* __restrict const weights = &weights_[size_t(step) * most_pixels];
      for (int pixel = 0; pixel < most_pixels; ++pixel) {
        const double share = areas[pixel] * scale[pixel];
        weights[pixel].bin = uint32_t(first_[pixel] + step);
        weights[pixel].value = float(std::abs(share) > WeightList::negligible ? share : 0);
      }
    }
  });
  if (is_odd != 0) return false;
  Weight* const list = out.reserve(places) - out.size();
  size_t size = out.size();
  const Weight* const weights = weights_.data();
  for (size_t pixel = 0; pixel < masked.size(); ++pixel) {
    for (size_t place = pixel; place < places; place += most_pixels) {
      const Weight weight = weights[place];
      list[size] = weight;
      size += std::bit_cast<uint32_t>(weight.value) != 0;
    }
    ends[pixel] = uint32_t(size);
  }
  out.end_at(list + size);
  return true;
}

}  // namespace ringsum
