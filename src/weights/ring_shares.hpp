// Full splitting into rings (bins of the first coordinate), for several pixels of a pixel row at
// once. It is most of a plan's arithmetic.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "geometry/pixel_coordinates.hpp"
#include "weights/grid.hpp"
#include "weights/quadrilateral.hpp"
#include "weights/weight_list.hpp"

namespace ringsum {

class RingShares {
 public:
  static constexpr int most_pixels = 32;

  void compute(const PixelRow& row, size_t first_column, int pixels, const GridAxis& rings,
               SeamTest seam);

  // The most rings that any of the pixels reaches.
  int span() const { return span_; }
  int64_t first_ring(int pixel) const { return first_[pixel]; }
  // 0 where the pixel does not reach.
  double share(int pixel, int step) const {
    return areas_[size_t(step) * most_pixels + pixel] * per_area_[pixel];
  }
  // A line in these coordinates, across several rings: its shares mean nothing.
  bool has_no_area(int pixel) const { return count_[pixel] > 1 && area_[pixel] == 0; }
  // Between its corners in a periodic second coordinate, in radians; otherwise 0.
  double spread(int pixel) const { return spread_[pixel]; }
  // It has a share below 0, or spans over a radian.
  bool is_doubtful(int pixel) const { return doubtful_[pixel] != 0; }

  // If no pixel is doubtful or without area: appends the shares of those that are not `masked`,
  // notes where each pixel's end, and returns true.
  bool append_if_plain(std::span<const uint8_t> masked, WeightList& out, uint32_t* ends);

 private:
  template <bool periodic>
  void find_sides(const GridAxis& rings, SeamTest seam);
  void find_uneven_rings(const GridAxis& rings);
  template <class Edge>
  void find_areas(int step, const Edge& edge, float* __restrict areas);
  void find_doubtful();

  using Values = double[most_pixels];
  alignas(64) std::array<float, 4> xs_[most_pixels] = {}, ys_[most_pixels] = {};
  Values x_[4] = {}, y_[4] = {}, slope_[4] = {};  // of each side, x as a position
  Values area_ = {}, per_area_ = {}, spread_ = {};
  int32_t doubtful_[most_pixels] = {};
  int32_t first_[most_pixels] = {}, count_[most_pixels] = {};  // of the rings reached
  int span_ = 0;
  std::vector<float> areas_;     // [step][pixel]
  std::vector<Weight> weights_;  // likewise; 0 where there is none
};

}  // namespace ringsum
