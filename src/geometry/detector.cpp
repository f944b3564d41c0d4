#include "geometry/detector.hpp"

#include <fmt/core.h>

#include "common/error.hpp"
#include "geometry/detector_model.hpp"

namespace ringsum {
namespace {

std::string likely_mend(const Detector& detector, Shape expected, Shape frame) {
  if (frame == Shape{expected.columns, expected.rows}) return "the frames may be transposed";
  std::string names;
  for (const DetectorModel& model : detector_models()) {
    if (model.shape != frame || &model == detector.model) continue;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", model.name);
  }
  if (frame.pixels() > 0) {
    const Shape factor{expected.rows / frame.rows, expected.columns / frame.columns};
    if (factor.rows > 1 && factor.rows == factor.columns &&
        frame == Shape{expected.rows / factor.rows, expected.columns / factor.columns}) {
      return fmt::format("if the frames are binned, add \"binning\": [{}, {}] to Detector_config",
                         factor.rows * detector.binning.rows,
                         factor.columns * detector.binning.columns);
    }
  }
  if (!names.empty()) return "the frames have the shape of " + names;
  return "use the geometry that was calibrated for these frames";
}

}  // namespace

Detector named_detector(std::string_view name) {
  const DetectorModel& model = find_detector_model(name);
  const DetectorFamily& family = model.family;
  if (family.grid == PixelGrid::curved) {
    throw InputError(fmt::format(
        "the detector {} is not flat, and only flat detectors are supported", model.name));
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
