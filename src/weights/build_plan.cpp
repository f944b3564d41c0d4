#include "weights/build_plan.hpp"

#include <algorithm>
#include <utility>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "geometry/pixel_locator.hpp"
#include "plan/plan.hpp"
#include "weights/grid.hpp"
#include "weights/split_pixels.hpp"

namespace ringsum {
namespace {

Mask static_mask(const Recipe& recipe) {
  const Shape frame = recipe.frame;
  Mask mask = recipe.corrections.detector_gaps ? gap_mask(recipe.geometry.detector, frame) : Mask{};
  if (mask.empty()) mask = {frame, std::vector<uint8_t>(frame.pixels())};
  uint8_t* masked = mask.values.data();
  for (int64_t y = 0; recipe.flip_rows && y < frame.rows / 2; ++y) {
    std::swap_ranges(masked + y * frame.columns, masked + (y + 1) * frame.columns,
                     masked + (frame.rows - 1 - y) * frame.columns);
  }
  const std::span<const uint8_t> users = recipe.corrections.mask.values;
  std::transform(users.begin(), users.end(), masked, masked,
                 [](uint8_t a, uint8_t b) { return a | b; });
  const bool has_axis_anyway = recipe.like_pyfai && recipe.binning.radial_range;
  if (!has_axis_anyway && std::ranges::find(mask.values, 0) == mask.values.end()) {
    throw InputError("every pixel is masked (a mask excludes the pixels where it is not 0)");
  }
  return mask;
}

// Of the pixels from `first` on, which are one pixel row.
void find_norms(const Corrections& corrections, const PixelRow& row, int64_t first,
                std::span<float> norms) {
  const auto multiply = [&](const float* factors) {
    for (size_t at = 0; at < norms.size(); ++at) norms[at] *= factors[at];
  };
  std::ranges::fill(norms, 1);
  if (!corrections.flat.empty()) multiply(&corrections.flat.values[first]);
  if (corrections.polarization) multiply(row.polarization.data());
  if (corrections.solid_angle) multiply(row.solid_angle.data());
  if (!corrections.absorption.empty()) multiply(&corrections.absorption.values[first]);
}

void mask_bad_factors(const Recipe& recipe, int64_t first, std::span<uint8_t> mask) {
  const auto require = [&](const SharedImage<float>& image, auto test) {
    if (image.empty()) return;
    const float* const own = &image.values[first];
    for (size_t at = 0; at < mask.size(); ++at) mask[at] |= !test(own[at]);
  };
  if (!recipe.like_pyfai) {
    const auto is_efficiency = [](float factor) { return factor > 0; };
    require(recipe.corrections.flat, is_efficiency);
    require(recipe.corrections.absorption, is_efficiency);
  }
  require(recipe.corrections.flat, [rules = recipe.pixel_rules()](float flat) {
    return judge_pixel(flat, {PixelType::float32}, rules) == PixelState::valid;
  });
}

// Adds to `mask` the pixels whose terms cannot be used.
PixelTerms find_terms(const Recipe& recipe, Mask& mask, int threads) {
  const Corrections& corrections = recipe.corrections;
  const Shape frame = recipe.frame;
  PixelTerms terms{Buffer<float>(frame.pixels()), corrections.dark, corrections.variance,
                   recipe.pixel_rules(), recipe.overloads == Overloads::flag};
  RowRequest request;
  request.solid_angle = corrections.solid_angle;
  request.polarization = corrections.polarization;
  constexpr int64_t rows_at_once = 64;
  std::vector<std::unique_ptr<PixelLocator>> locators(threads);
  parallel_for(
      (frame.rows + rows_at_once - 1) / rows_at_once, threads, [&](int64_t part, int worker) {
        auto& locator = locators[worker];
        if (!locator)
          locator = std::make_unique<PixelLocator>(recipe.geometry, frame, recipe.binning.unit,
                                                   recipe.flip_rows, request);
        const int64_t end = std::min(frame.rows, (part + 1) * rows_at_once);
        for (int64_t y = part * rows_at_once; y < end; ++y) {
          const int64_t first = y * frame.columns;
          const std::span<uint8_t> masked = std::span(mask.values).subspan(first, frame.columns);
          find_norms(corrections, locator->locate(y), first, {&terms.norm[first], masked.size()});
          mask_unusable(terms, masked, first);
          mask_bad_factors(recipe, first, masked);
        }
      });
  return terms;
}

}  // namespace

std::shared_ptr<const Plan> build_plan(const Recipe& recipe, int threads) {
  check_recipe(recipe);
  threads = std::max(threads, 1);
  Mask mask = static_mask(recipe);
  const Grid grid = make_grid(recipe, mask, threads);
  PixelTerms terms = find_terms(recipe, mask, threads);
  Weights weights = split_pixels(recipe, grid, mask, threads);
  if (weights.weight_count() == 0 && !recipe.like_pyfai) {
    throw InputError(
        "no usable pixel falls in any bin: check the ranges, their unit and the correction images");
  }
  return make_plan(std::move(weights), std::move(terms), make_reductions(grid, recipe), threads);
}

}  // namespace ringsum
