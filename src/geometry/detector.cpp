#include "geometry/detector.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.hpp"
#include "geometry/detector_model.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

size_t distance_to(const DetectorModel& model, std::string_view key) {
  size_t distance = edit_distance(key, letters_and_digits(model.name));
  if (model.aliases.empty()) return distance;
  for (std::string_view alias : split(model.aliases, '|')) {
    distance = std::min(distance, edit_distance(key, letters_and_digits(alias)));
  }
  return distance;
}

const DetectorModel& find_detector_model(std::string_view name) {
  constexpr size_t longest_name = 64;
  const std::string key = letters_and_digits(name).substr(0, longest_name);
  std::vector<std::pair<size_t, const DetectorModel*>> ranking;
  for (const DetectorModel& model : detector_models()) {
    const size_t distance = distance_to(model, key);
    if (distance == 0) return model;
    if (model.shape.pixels() > 0) ranking.emplace_back(distance, &model);
  }
  std::sort(ranking.begin(), ranking.end());
  throw InputError(fmt::format(
      "the detector {} is unknown, and no file has that name; the nearest known names "
      "are {}, {} and {}. For any plain grid of pixels, write 'Detector: Detector' and "
      "give pixel1 and pixel2 in Detector_config",
      in_quotes(name), ranking[0].second->name, ranking[1].second->name, ranking[2].second->name));
}

std::optional<Shape> binning_that_fits(const Detector& detector, Shape frame) {
  const Shape whole = detector.unbinned;
  if (detector.file || detector.panels || frame.pixels() <= 0) return std::nullopt;
  const Shape factor{whole.rows / frame.rows, whole.columns / frame.columns};
  if (factor.pixels() == 0) return std::nullopt;
  const bool fits = frame == Shape{whole.rows / factor.rows, whole.columns / factor.columns};
  const bool is_exact = frame.pixels() * factor.pixels() == whole.pixels();
  return fits && (factor.rows == factor.columns || is_exact) ? std::optional(factor) : std::nullopt;
}

std::string likely_mend(const Detector& detector, Shape expected, Shape frame) {
  if (frame == Shape{expected.columns, expected.rows}) return "the frames may be transposed";
  std::string names;
  for (const DetectorModel& model : detector_models()) {
    if (model.shape != frame || &model == detector.model) continue;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", model.name);
  }
  if (const auto binning = binning_that_fits(detector, frame)) {
    return fmt::format(
        "if the frames are binned {0} x {1}, put \"binning\": [{0}, {1}] in Detector_config{2}",
        binning->rows, binning->columns,
        names.empty() ? "" : "; they also have the shape of " + names);
  }
  if (!names.empty()) return "the frames have the shape of " + names;
  return "use the geometry that was calibrated for these frames";
}

}  // namespace

double binned_pixel(const DetectorFamily& family, double unbinned, int64_t binning) {
  const double listed =
      binning <= std::ssize(family.binned_pixel) ? family.binned_pixel[binning - 1] : 0;
  return listed > 0 ? listed : unbinned * binning;
}

Detector named_detector(std::string_view name) {
  const DetectorModel& model = find_detector_model(name);
  const DetectorFamily& family = model.family;
  if (family.grid == PixelPattern::curved) {
    throw InputError(
        fmt::format("the detector {} is curved; save it from pyFAI with Detector.save, and name "
                    "that file as the Detector",
                    model.name));
  }
  Detector detector;
  detector.name = model.name;
  detector.model = &model;
  detector.flags_invalid_pixels = family.flags_invalid_pixels;
  detector.unbinned = model.shape;
  detector.module = family.module;
  const int binning = model.usual_binning;
  detector.binning = {binning, binning};
  detector.pixel1 = binned_pixel(family, family.pixel1, binning);
  detector.pixel2 = binned_pixel(family, family.pixel2, binning);
  if (model.shape.pixels() > 0) {
    detector.shape = Shape{model.shape.rows / binning, model.shape.columns / binning};
  }
  return detector;
}

void require_fit(const Detector& detector, Shape frame) {
  if (!detector.shape || *detector.shape == frame) return;
  throw InputError(fmt::format(
      "the frames are {} pixels, but the geometry's detector, {}, is {}; {}", to_string(frame),
      detector.name, to_string(*detector.shape), likely_mend(detector, *detector.shape, frame)));
}

}  // namespace ringsum
