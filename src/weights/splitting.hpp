// Sharing a pixel out among the bins that it covers.
#pragma once

#include <span>
#include <vector>

#include "geometry/pixel_coordinates.hpp"
#include "weights/grid.hpp"
#include "weights/quadrilateral.hpp"
#include "weights/recipe.hpp"
#include "weights/ring_shares.hpp"
#include "weights/true_shares.hpp"
#include "weights/weight_list.hpp"

namespace ringsum {

// Not thread-safe: it keeps scratch space.
class Splitter {
 public:
  // `locator` is the one that gives the rows.
  Splitter(const Grid& grid, const Recipe& recipe, PixelCoordinates& locator);

  // What `split` needs in a row.
  static RowRequest request(const Grid& grid, Split split);

  // Appends the weights of the pixels from `first_column` on that are not `masked`, and notes where
  // each pixel's end. They name each bin at most once, and sum to 1 in the cake and again in the
  // pattern, unless the pixel lies outside. Each is above 0 and at most 1, unless like pyFAI.
  void split(const PixelRow& row, size_t first_column, std::span<const uint8_t> masked,
             WeightList& out, uint32_t* ends);

 private:
  void split_box(const PixelRow& row, size_t column, WeightList& out);
  // Returns whether the pixel belongs in the pattern.
  bool split_quadrilateral_by_azimuth(const PixelRow& row, size_t column, WeightList& out);
  void quadrilateral_to_pattern(const PixelRow& row, size_t column, int pixel, WeightList& out);
  void mend_pattern(const PixelRow& row, size_t column, int pixel, WeightList& out, size_t first);
  // Returns false if the quadrilateral has no area, though no limit cuts it.
  bool quadrilateral_to_cake(Corners radial, Corners chi, WeightList& out);
  double turns_towards_range(double chi) const;

  Grid grid_;
  Split split_;
  SeamTest seam_;
  bool like_pyfai_;
  bool has_cake_;
  bool has_pattern_;
  uint32_t first_pattern_bin_;
  std::vector<double> cells_;
  RingShares ring_shares_;
  TrueShares true_shares_;
};

}  // namespace ringsum
