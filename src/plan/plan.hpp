// All that an engine reads: the weights from pixels to bins, and every sum that no frame changes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/buffer.hpp"
#include "common/pixel_rules.hpp"
#include "plan/bin_constants.hpp"
#include "plan/reduction.hpp"
#include "plan/shared_image.hpp"
#include "plan/weights.hpp"

namespace ringsum {

// What is known of the pixels before any frame is seen. All reductions share it.
struct PixelTerms {
  Buffer<float> norm{};  // for each pixel: flat x polarization x solid angle x absorption
  SharedImage<float> dark{};
  // Of each pixel in one frame. If there is one, every reduction's error model is `variance`.
  SharedImage<float> variance{};
  PixelRules pixel_rules{};
  bool flags_saturation = false;  // whether a frame is flagged if its overloads spoil a ring
};

// Immutable once made.
struct Plan : Weights, PixelTerms {
  Plan(Weights matrix, PixelTerms terms)
      : Weights(std::move(matrix)), PixelTerms(std::move(terms)) {}

  std::vector<Reduction> reductions;     // at least one; together they have bins() bins
  Buffer<uint64_t> active;               // a bit for each pixel with weights, padded to whole bands
  std::vector<BinConstants> constants;   // for each bin, with every pixel valid
  std::vector<BinConstants> magnitudes;  // the same sums over absolute values
  // The dark is so large that it may cancel most of a sum, which float32 steps would then spoil.
  bool has_pedestal = false;

  // Whether any reduction has.
  bool has_errors() const { return std::ranges::any_of(reductions, &Reduction::has_errors); }
  // Of host memory, shared images included.
  int64_t bytes() const;

  PixelConstants pixel_constants(int64_t pixel) const {
    return {norm[pixel], dark.empty() ? 0 : dark.values[pixel],
            variance.empty() ? 1 : variance.values[pixel]};
  }
};

// Sets `mask` to 1 for the pixels from `first_pixel` on that may have no weights: those whose norm
// is 0 or not finite, whose dark is not finite, or whose variance is negative or NaN.
void mask_unusable(const PixelTerms& terms, std::span<uint8_t> mask, int64_t first_pixel = 0);

// Throws InputError for parts that do not fit each other. The result does not depend on `threads`.
std::shared_ptr<const Plan> make_plan(Weights weights, PixelTerms terms,
                                      std::vector<Reduction> reductions, int threads);

// In fresh memory, which the calling thread touches first: for the engine of another NUMA node.
std::shared_ptr<const Plan> copy_plan(const Plan& plan);

}  // namespace ringsum
