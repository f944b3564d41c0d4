// From where the pixels lie to their weights.
#pragma once

#include "plan/weights.hpp"
#include "weights/grid.hpp"

namespace ringsum {

// For the bins of make_reductions, and the pixels outside `mask`. Throws InputError.
Weights split_pixels(const Recipe& recipe, const Grid& grid, const Mask& mask, int threads);

}  // namespace ringsum
