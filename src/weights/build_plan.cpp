#include "weights/build_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/parallel.hpp"
#include "geometry/pixel_locator.hpp"
#include "plan/plan.hpp"
#include "ringsum/error.hpp"
#include "weights/grid.hpp"
#include "weights/split_pixels.hpp"

namespace ringsum {
namespace {

template <class T>
void check_shape(const SharedImage<T>& image, const char* role, Shape frame) {
  if (image.empty() || image.shape == frame) return;
  throw InputError(fmt::format("the {} is {} pixels, but the frames are {}", role,
                               to_string(image.shape), to_string(frame)));
}

// The recipe's own reduction comes first. Each is one pass over the pixels.
std::vector<Subentry> checked_passes(const Recipe& recipe) {
  const Corrections& corrections = recipe.corrections;
  std::vector<Subentry> passes{{"", recipe.binning, corrections.mask, recipe.statistics}};
  // A grid has patterns only along its first coordinate.
  if (recipe.binning.with_1d && Grid(recipe.binning).is_swapped) {
    passes.push_back({pattern_of_cake, recipe.binning, corrections.mask, recipe.statistics});
    passes.back().binning.second_bins = 0;
  }
  passes.insert(passes.end(), recipe.subentries.begin(), recipe.subentries.end());

  check_frame(recipe.frame);
  for (const Subentry& pass : passes) {
    check_shape(pass.mask, "mask", recipe.frame);
    check_shape(pass.binning.regions, "image of regions", recipe.frame);
  }
  check_shape(corrections.dark, "dark image", recipe.frame);
  check_shape(corrections.flat, "flat field", recipe.frame);
  check_shape(corrections.absorption, "absorption image", recipe.frame);
  check_shape(corrections.variance, "variance image", recipe.frame);
  return passes;
}

std::string prefix_for(const Subentry& pass) { return pass.name.empty() ? "" : pass.name + ": "; }

Mask static_mask(const Recipe& recipe, const Subentry& pass) {
  const Shape frame = recipe.frame;
  Mask mask = recipe.corrections.detector_gaps ? gap_mask(recipe.geometry.detector, frame) : Mask{};
  if (mask.empty()) mask = {frame, std::vector<uint8_t>(frame.pixels())};
  uint8_t* masked = mask.values.data();
  for (int64_t y = 0; recipe.flip_rows && y < frame.rows / 2; ++y) {
    std::swap_ranges(masked + y * frame.columns, masked + (y + 1) * frame.columns,
                     masked + (frame.rows - 1 - y) * frame.columns);
  }
  const std::span<const uint8_t> users = pass.mask.values;
  std::transform(users.begin(), users.end(), masked, masked,
                 [](uint8_t a, uint8_t b) { return a | b; });
  const bool has_axis_anyway = recipe.like_pyfai && pass.binning.radial_range;
  if (!has_axis_anyway && std::ranges::find(mask.values, 0) == mask.values.end()) {
    throw InputError(prefix_for(pass) +
                     "every pixel is masked (a mask excludes the pixels where it is not 0)");
  }
  return mask;
}

// Of the pixels from `first` on, which are one pixel row.
void find_norms(const Corrections& corrections, const PixelRow& row, int64_t first, float scale,
                std::span<float> norms) {
  const auto multiply = [&](const float* factors) {
    for (size_t at = 0; at < norms.size(); ++at) norms[at] *= factors[at];
  };
  std::ranges::fill(norms, scale);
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
  require(recipe.corrections.flat, [rules = recipe.dummy_rules()](float flat) {
    return judge_pixel(flat, {PixelType::float32}, rules) == PixelState::valid;
  });
}

// The solid angle of a pixel at the PONI, where the relative one is 1.
float norm_scale(const Recipe& recipe) {
  if (!recipe.corrections.per_steradian || !recipe.corrections.solid_angle) return 1;
  const Geometry& geometry = recipe.geometry;
  return float(geometry.detector.pixel1 * geometry.detector.pixel2 /
               (geometry.distance * geometry.distance));
}

std::unique_ptr<PixelLocator> locator_for_norms(const Recipe& recipe) {
  const RowRequest request{.solid_angle = recipe.corrections.solid_angle,
                           .polarization = recipe.corrections.polarization};
  return std::make_unique<PixelLocator>(recipe.geometry, recipe.frame, recipe.binning.unit,
                                        recipe.flip_rows, request);
}

// Marks in `unusable` the pixels whose terms cannot be used.
PixelTerms find_terms(const Recipe& recipe, std::span<uint8_t> unusable, int threads) {
  const Corrections& corrections = recipe.corrections;
  const Shape frame = recipe.frame;
  PixelTerms terms{Buffer<float>(frame.pixels()), corrections.dark, corrections.variance,
                   recipe.pixel_rules(), recipe.overloads == Overloads::flag};
  constexpr int64_t rows_at_once = 64;
  std::vector<std::unique_ptr<PixelLocator>> locators(threads);
  parallel_for((frame.rows + rows_at_once - 1) / rows_at_once, threads,
               [&](int64_t part, int worker) {
                 auto& locator = locators[worker];
                 if (!locator) locator = locator_for_norms(recipe);
                 const int64_t end = std::min(frame.rows, (part + 1) * rows_at_once);
                 for (int64_t y = part * rows_at_once; y < end; ++y) {
                   const int64_t first = y * frame.columns;
                   const std::span<uint8_t> masked = unusable.subspan(first, frame.columns);
                   find_norms(corrections, locator->locate(y), first, norm_scale(recipe),
                              {&terms.norm[first], masked.size()});
                   mask_unusable(terms, masked, first);
                   mask_bad_factors(recipe, first, masked);
                 }
               });
  return terms;
}

}  // namespace

std::vector<Coverage> find_coverage(const Recipe& recipe, int threads) {
  std::vector<Coverage> coverage;
  for (const Subentry& pass : checked_passes(recipe)) {
    coverage.push_back(
        measure_coverage(recipe, pass.binning, static_mask(recipe, pass), std::max(threads, 1)));
  }
  return coverage;
}

std::shared_ptr<const Plan> build_plan(const Recipe& recipe, int threads) {
  threads = std::max(threads, 1);
  const std::vector<Subentry> passes = checked_passes(recipe);
  const bool shares_axes = !recipe.shared_coverage.empty();
  Buffer<uint8_t> unusable(recipe.frame.pixels());
  PixelTerms terms = find_terms(recipe, unusable, threads);
  std::vector<Weights> parts;
  std::vector<Reduction> reductions;
  int64_t bins = 0, weights = 0;
  for (const Subentry& pass : passes) {
    const Mask mask = static_mask(recipe, pass);
    const Grid grid = make_grid(
        pass.binning, shares_axes ? recipe.shared_coverage.at(parts.size())
                                  : measure_coverage(recipe, pass.binning, mask, threads));
    check_bin_count(bins += grid.bins());
    parts.push_back(
        split_pixels(pixel_coordinates(recipe.geometry, recipe.frame, grid.units, recipe.flip_rows),
                     grid, pass.binning, recipe.like_pyfai, mask, unusable, threads));
    check_weight_count(weights += parts.back().weight_count());
    if (parts.back().weight_count() == 0 && !recipe.like_pyfai && !shares_axes) {
      throw InputError(prefix_for(pass) +
                       "no usable pixel falls in any bin: check the ranges, their unit and the "
                       "correction images");
    }
    std::ranges::move(make_reductions(grid, pass), std::back_inserter(reductions));
  }
  return make_plan(concatenate(std::move(parts), threads), std::move(terms), std::move(reductions),
                   threads);
}

bool is_one_pass(const Recipe& recipe) { return checked_passes(recipe).size() == 1; }

void for_each_weight_row(const Recipe& recipe, const std::function<void(const WeightRow&)>& visit) {
  const Subentry pass = checked_passes(recipe).front();
  const Shape frame = recipe.frame;
  const Mask mask = static_mask(recipe, pass);
  const Grid grid = make_grid(pass.binning, recipe.shared_coverage.at(0));
  const RowSplitter split =
      row_splitter(pixel_coordinates(recipe.geometry, frame, grid.units, recipe.flip_rows), grid,
                   pass.binning, recipe.like_pyfai, mask);
  const std::unique_ptr<PixelLocator> locator = locator_for_norms(recipe);
  const PixelTerms of_frame{.dark = recipe.corrections.dark,
                            .variance = recipe.corrections.variance};
  PixelTerms of_row{.norm = Buffer<float>(frame.columns)};
  std::vector<uint8_t> unusable;
  for (int64_t y = 0, weights = 0; y < frame.rows; ++y) {
    const int64_t first = y * frame.columns;
    find_norms(recipe.corrections, locator->locate(y), first, norm_scale(recipe), of_row.norm);
    unusable.assign(frame.columns, 0);
    mask_unusable(of_row, unusable);
    mask_unusable(of_frame, unusable, first);
    mask_bad_factors(recipe, first, unusable);
    const Weights::Band band = split(y, unusable);
    check_weight_count(weights += std::ssize(band.weights));
    visit({first, of_row.norm, band});
  }
}

}  // namespace ringsum
