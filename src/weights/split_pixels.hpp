// From where the pixels lie to their weights.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "geometry/pixel_coordinates.hpp"
#include "plan/weights.hpp"
#include "weights/grid.hpp"

namespace ringsum {

// For the bins of make_reductions, and the pixels that are 0 in both `mask` and `unusable`.
// `coordinates` are in the grid's units. Throws InputError past the limit of weights.
Weights split_pixels(const CoordinateFactory& coordinates, const Grid& grid, const Binning& binning,
                     bool like_pyfai, const Mask& mask, std::span<const uint8_t> unusable,
                     int threads);

// The same weights for the pixel row `y` alone, which hold until the next call. `unusable` is that
// row's. The grid, the binning and the mask outlive the function.
using RowSplitter = std::function<Weights::Band(int64_t y, std::span<const uint8_t> unusable)>;
RowSplitter row_splitter(const CoordinateFactory& coordinates, const Grid& grid,
                         const Binning& binning, bool like_pyfai, const Mask& mask);

}  // namespace ringsum
