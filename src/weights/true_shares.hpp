// Sharing out a pixel by its area on the detector, for the few whose quadrilateral says nothing of
// them: under the beam, across the missing wedge, or where the quadrilateral crosses itself.
#pragma once

#include <cstdint>
#include <map>

#include "geometry/pixel_coordinates.hpp"
#include "weights/grid.hpp"
#include "weights/weight_list.hpp"

namespace ringsum {

class TrueShares {
 public:
  TrueShares(PixelCoordinates& coordinates, const Grid& grid)
      : coordinates_(coordinates), grid_(grid) {}

  // For a pixel of those located last, whose corners are `spread` radians apart in a periodic
  // second coordinate. `second` is null for a pattern. Returns whether any of it lies in a bin.
  bool measure(size_t column, double spread, const GridAxis* second);

  // The shares last measured. They sum to 1, less any side of the wedge that lies in no bin.
  void append(WeightList& out, int64_t bin_zero) const;

 private:
  // `side` is the sign of qxgi, or 0 for the whole pixel.
  void measure_side(int steps, int side, const GridAxis* second);

  PixelCoordinates& coordinates_;
  const Grid& grid_;
  PixelMesh mesh_;
  std::map<int64_t, double> shares_;  // by bin
};

}  // namespace ringsum
