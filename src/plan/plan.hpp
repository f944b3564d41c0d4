// The weights from pixels to bins, and every sum that no frame changes. Immutable once built.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/buffer.hpp"
#include "plan/axes.hpp"
#include "plan/bin_constants.hpp"
#include "plan/weight.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

struct Plan {
  // Bands are built independently, and each holds a whole number of any engine's tiles.
  static constexpr int64_t band_pixels = 65536;

  struct Band {
    std::span<const uint32_t> first;  // for each pixel and one more: where its weights start
    std::span<const Weight> weights;
  };

  Recipe recipe;
  Axes axes;
  std::vector<Band> bands;
  Buffer<float> norm;       // for each pixel: flat x polarization x solid angle x absorption
  Buffer<uint64_t> active;  // a bit for each pixel that has weights, padded to whole bands
  std::vector<BinConstants> constants;   // for each bin, with every pixel valid
  std::vector<BinConstants> magnitudes;  // the same sums over absolute values
  // The dark is so large that it may cancel most of a sum, which float32 steps would then spoil.
  bool has_pedestal = false;
  Arena storage;

  int64_t pixels() const { return recipe.frame.pixels(); }
  int64_t bins() const { return axes.bins(); }

  std::span<const Weight> weights(int64_t pixel) const {
    const Band& band = bands[pixel / band_pixels];
    const uint32_t* first = &band.first[pixel % band_pixels];
    return band.weights.subspan(first[0], first[1] - first[0]);
  }

  PixelConstants pixel_constants(int64_t pixel) const {
    const auto& dark = recipe.corrections.dark;
    const auto& variance = recipe.statistics.variance;
    return {norm[pixel], dark.empty() ? 0 : dark.values[pixel],
            variance.empty() ? 1 : variance.values[pixel]};
  }
};

// Throws InputError for a recipe that cannot be followed. The result does not depend on `threads`.
std::shared_ptr<const Plan> build_plan(Recipe recipe, int threads);

}  // namespace ringsum
