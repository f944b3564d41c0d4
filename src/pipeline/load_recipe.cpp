#include "pipeline/load_recipe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>

#include "common/error.hpp"
#include "geometry/poni.hpp"

namespace ringsum {
namespace {

Geometry own_geometry(const Source& source, const Notify& notify) {
  const StatedGeometry stated = source.geometry();
  notify(
      fmt::format("no --poni is given, so the geometry is that of {}, which may not be "
                  "calibrated: distance {:g} m, PONI at ({:g}, {:g}) m",
                  stated.origin, stated.distance, stated.poni1, stated.poni2));
  Geometry geometry;
  geometry.detector.pixel1 = stated.pixel1;
  geometry.detector.pixel2 = stated.pixel2;
  geometry.detector.shape = source.shape();
  geometry.detector.orientation = stated.orientation;
  geometry.detector.flags_invalid_pixels = stated.flags_invalid_pixels;
  geometry.distance = stated.distance;
  geometry.poni1 = stated.poni1;
  geometry.poni2 = stated.poni2;
  geometry.rot1 = stated.rot1;
  geometry.rot2 = stated.rot2;
  geometry.rot3 = stated.rot3;
  geometry.wavelength = stated.wavelength;
  return geometry;
}

void check_shape(Shape shape, Shape frame, const char* role, const std::string& input) {
  if (shape == frame) return;
  const bool transposed = shape == Shape{frame.columns, frame.rows};
  throw InputError(fmt::format("the {} {} is {}, but the frames are {}{}", role, input,
                               to_string(shape), to_string(frame),
                               transposed ? "; it looks transposed" : ""));
}

Image<float> load_image(const Options& options, const std::string& input, Shape frame,
                        const char* role) {
  if (input.empty()) return {};
  const auto held = options.images_in_memory.find(input);
  Image<float> image = held != options.images_in_memory.end() ? *held->second : read_image(input);
  check_shape(image.shape, frame, role, input);
  return image;
}

Image<float> load_average(const Options& options, const std::vector<std::string>& inputs,
                          Shape frame, const char* role) {
  if (inputs.size() <= 1) return load_image(options, inputs.empty() ? "" : inputs[0], frame, role);
  std::vector<double> sums(frame.pixels());
  for (const std::string& input : inputs) {
    const Image<float> image = load_image(options, input, frame, role);
    std::ranges::transform(sums, image.values, sums.begin(), std::plus<>());
  }
  Image<float> average = {frame, std::vector<float>(sums.size())};
  std::ranges::transform(sums, average.values.begin(), [&](double sum) {
    return static_cast<float>(sum / static_cast<double>(inputs.size()));
  });
  return average;
}

// Cheetah and others mark the good pixels instead.
void doubt_inverted(const Mask& mask, const std::string& input, const Notify& notify) {
  const int64_t kept = std::ranges::count(mask.values, 0);
  if (kept > mask.shape.pixels() / 10) return;
  notify(fmt::format(
      "the mask {} leaves only {} of {} pixels; its non-zero pixels are the ones excluded", input,
      kept, mask.shape.pixels()));
}

Mask load_mask(const Options& options, const Source& source, const Notify& notify) {
  const Shape frame = source.shape();
  Mask joined = source.pixel_mask();
  for (const std::string& input : options.masks) {
    const auto held = options.masks_in_memory.find(input);
    const Mask mask = held != options.masks_in_memory.end() ? *held->second : read_mask(input);
    check_shape(mask.shape, frame, "mask", input);
    doubt_inverted(mask, input, notify);
    if (joined.empty()) joined = {frame, std::vector<uint8_t>(frame.pixels())};
    for (int64_t row = 0; row < frame.rows; ++row) {
      const int64_t from = options.flip_rows ? frame.rows - 1 - row : row;
      uint8_t* out = &joined.values[row * frame.columns];
      std::transform(out, out + frame.columns, &mask.values[from * frame.columns], out,
                     std::bit_or<>());
    }
  }
  return joined;
}

Range centred_sectors(int64_t sectors) {
  const int64_t below_zero = sectors / 2;
  const double low = -(static_cast<double>(below_zero) + 0.5) * 360 / static_cast<double>(sectors);
  return {low, low + 360};
}

Binning binning_of(const Options& options) {
  Binning binning;
  binning.unit = find_unit(options.unit);
  binning.radial_bins = options.bins;
  binning.azimuthal_bins = options.azimuthal_bins;
  binning.with_1d = options.with_1d;
  binning.split = options.split;
  binning.radial_range = options.radial_range;
  binning.azimuth_range =
      options.centre_sectors ? centred_sectors(options.azimuthal_bins) : options.azimuth_range;
  return binning;
}

Corrections load_corrections(const Options& options, const Source& source, const Notify& notify) {
  Corrections corrections;
  corrections.mask = load_mask(options, source, notify);
  corrections.dark = load_average(options, options.darks, source.shape(), "dark");
  corrections.flat = load_average(options, options.flats, source.shape(), "flat");
  corrections.absorption = load_image(options, options.absorption, source.shape(), "absorption");
  corrections.detector_gaps = options.detector_gaps;
  corrections.solid_angle = options.solid_angle;
  if (options.polarization) {
    corrections.polarization = {*options.polarization,
                                options.polarization_offset * std::numbers::pi / 180};
  }
  return corrections;
}

Statistics load_statistics(const Options& options, Shape frame) {
  Statistics statistics;
  statistics.errors = options.variance.empty() ? options.errors : ErrorModel::variance;
  statistics.variance = load_image(options, options.variance, frame, "variance");
  if (options.sigma_clip) statistics.sigma_clip = {*options.sigma_clip, options.clip_iterations};
  statistics.percentile = options.percentile;
  statistics.empty = options.empty;
  return statistics;
}

}  // namespace

std::optional<Geometry> given_geometry(const Options& options, const Notify& notify) {
  if (!options.poni.empty()) return read_poni(options.poni, notify);
  if (options.geometry) return *options.geometry;
  return std::nullopt;
}

Recipe load_recipe(const Options& options, const std::optional<Geometry>& geometry,
                   const Source& source, const Notify& notify) {
  if (options.flip_rows && !geometry) {
    throw InputError("--flip-rows needs --poni: an input's own geometry is never upside down");
  }
  Recipe recipe;
  recipe.geometry = geometry ? *geometry : own_geometry(source, notify);
  recipe.frame = source.shape();
  recipe.flip_rows = options.flip_rows;
  recipe.binning = binning_of(options);
  recipe.corrections = load_corrections(options, source, notify);
  if (options.dummy) recipe.dummy = {*options.dummy, options.dummy_tolerance};
  recipe.overloads = options.overloads;
  recipe.like_pyfai = options.like_pyfai;
  recipe.statistics = load_statistics(options, recipe.frame);
  return recipe;
}

}  // namespace ringsum
