// Sharing out a pixel by its area on the detector, for the few whose quadrilateral in (radial,
// azimuth) says nothing of it: under the beam, or where the quadrilateral crosses itself.
#pragma once

#include <cstdint>
#include <map>

#include "geometry/pixel_coordinates.hpp"
#include "weights/grid.hpp"
#include "weights/weight_list.hpp"

namespace ringsum {

class TrueShares {
 public:
  explicit TrueShares(PixelCoordinates& locator) : locator_(locator) {}

  // For a pixel of the row that was located last, whose corners are `chi_spread` radians apart.
  // `sectors` is null for a pattern. Returns whether any of the pixel lies in a bin.
  bool measure(size_t column, double chi_spread, const GridAxis& rings, const GridAxis* sectors);

  // The shares last measured. They sum to 1, if there are any.
  void append(WeightList& out, int64_t bin_zero) const;

 private:
  PixelCoordinates& locator_;
  PixelMesh mesh_;
  std::map<int64_t, double> areas_;  // by bin
};

}  // namespace ringsum
