// Pixels that stand out above their ring in most frames.
#pragma once

#include "engine/pixel_totals.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

struct HotPixels {
  Mask mask;                                   // 1 where hot
  std::map<int64_t, FrameOutcome> failures{};  // by frame; these have no say
};

// In each frame a ring's mean and standard deviation are those of the pixels that sigma clipping at
// `threshold` keeps. A pixel is hot if it lies further above, or is an overload, in more than half
// of the frames in which it has a value. The recipe gives the rings, the mask and the corrections.
// Throws InputError.
HotPixels find_hot_pixels(const PixelJob& job, Recipe recipe, double threshold);

}  // namespace ringsum
