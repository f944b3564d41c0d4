// Sharing a pixel out among the bins that it covers.
#pragma once

#include <array>
#include <vector>

#include "geometry/pixel_locator.hpp"
#include "plan/grid.hpp"
#include "plan/recipe.hpp"
#include "plan/weight.hpp"

namespace ringsum {

// Not thread-safe: it keeps scratch space.
class Splitter {
 public:
  Splitter(const Grid& grid, const Binning& binning, bool mirrored);

  // What `split` needs in a row.
  static RowRequest request(const Grid& grid, Split split);

  // Appends the pixel's weights, each bin at most once. They sum to 1 in the cake and again in the
  // pattern, unless the pixel lies outside.
  void split(const PixelRow& row, size_t column, std::vector<Weight>& out);

 private:
  using Corners = std::array<double, 4>;

  void split_box(const PixelRow& row, size_t column, std::vector<Weight>& out);
  void split_quadrilateral(const PixelRow& row, size_t column, std::vector<Weight>& out);
  void quadrilateral_to_pattern(const Corners& radial, const Corners& chi,
                                std::vector<Weight>& out);
  void quadrilateral_to_cake(Corners radial, Corners chi, std::vector<Weight>& out);
  double turns_towards_range(double chi) const;

  Grid grid_;
  Split split_;
  bool mirrored_;
  bool has_cake_;
  bool has_pattern_;
  uint32_t first_pattern_bin_;
  std::vector<double> cells_;
};

}  // namespace ringsum
