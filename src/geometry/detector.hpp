// A detector: where its pixels lie in its own plane, and which of them are gaps.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "common/image.hpp"

namespace ringsum {

struct DetectorFile;
struct DetectorModel;
struct Spline;

struct Sensor {
  std::string material;
  std::optional<double> thickness;  // metres; without it the sensor stops every photon
};

// Pixel sizes and the shape are those of the frames, that is, after binning.
struct Detector {
  std::string name = "Detector";
  double pixel1 = 0;  // metres, between rows
  double pixel2 = 0;  // metres, between columns
  std::optional<Shape> shape;
  int orientation = 3;
  // The detector writes -2, give or take 1.5, cast to the pixel type, in pixels that are invalid.
  bool flags_invalid_pixels = false;

  const DetectorModel* model = nullptr;  // null for a plain grid of pixels
  Shape unbinned;                        // set with `model`
  Shape module;                          // likewise; in unbinned pixels
  Shape binning{1, 1};
  std::shared_ptr<const Spline> spline;
  std::shared_ptr<const DetectorFile> file;
  std::optional<Sensor> sensor;
};

// A detector that pyFAI names, as it comes. Throws InputError with the nearest known names.
Detector named_detector(std::string_view name);

// Throws InputError, with both shapes, unless frames of this shape can come from the detector.
void require_fit(const Detector& detector, Shape frame);

// The gaps between modules, in storage order; empty where there are none.
Mask gap_mask(const Detector& detector, Shape frame);

}  // namespace ringsum
