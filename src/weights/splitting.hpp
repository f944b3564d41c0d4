// Sharing a pixel out among the bins that it covers.
#pragma once

#include <span>
#include <vector>

#include "geometry/pixel_coordinates.hpp"
#include "weights/grid.hpp"
#include "weights/quadrilateral.hpp"
#include "weights/ring_shares.hpp"
#include "weights/true_shares.hpp"
#include "weights/weight_list.hpp"

namespace ringsum {

// Not thread-safe: it keeps scratch space.
class Splitter {
 public:
  // `coordinates` gives the rows. It and the grid outlive the splitter.
  Splitter(const Grid& grid, Split split, bool like_pyfai, PixelCoordinates& coordinates);

  // What `split` needs in a row.
  static RowRequest request(const Grid& grid, Split split);

  // Appends the weights of the pixels from `first_column` on that are not `masked`, and notes where
  // each pixel's end. They name each bin at most once, and sum to 1 in the cake and again in each
  // pattern, unless the pixel lies outside. Each is above 0 and at most 1, unless like pyFAI.
  void split(const PixelRow& row, size_t first_column, std::span<const uint8_t> masked,
             WeightList& out, uint32_t* ends);

 private:
  void split_box(const PixelRow& row, size_t column, WeightList& out);
  void split_quadrilateral(const PixelRow& row, size_t column, int pixel, WeightList& out);
  void split_by_area(size_t column, double spread, WeightList& out);
  double spread_at_wedge(const PixelRow& row, size_t column) const;
  // `pixel` is the place in ring_shares_.
  void quadrilateral_to_pattern(const PixelRow& row, size_t column, int pixel, int64_t pattern,
                                WeightList& out);
  void mend_pattern(const PixelRow& row, size_t column, int pixel, int64_t bin_zero,
                    WeightList& out, size_t first);
  // Returns false if the quadrilateral has no area, though no limit cuts it.
  bool quadrilateral_to_cake(Corners radial, Corners chi, WeightList& out);

  int64_t first_bin_of(int64_t pattern) const { return cake_bins_ + pattern * grid_.first.bins; }

  const Grid& grid_;
  Split split_;
  SeamTest seam_;
  bool like_pyfai_;
  bool reads_second_;  // there is a cake or a band
  int64_t cake_bins_;
  std::vector<double> cells_;
  RingShares ring_shares_;
  TrueShares true_shares_;
};

}  // namespace ringsum
