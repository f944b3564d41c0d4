// A detector: where its pixels lie in its own frame, and which of them are gaps.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/image.hpp"
#include "common/pixel_rules.hpp"

namespace ringsum {

struct DetectorModel;
struct PanelSet;
struct Spline;

struct Sensor {
  std::string material;
  std::optional<double> thickness;  // metres; without it the sensor stops every photon
};

// What pyFAI saves of a detector in a NeXus file, beyond its grid.
struct DetectorFile {
  std::filesystem::path path;
  // Each may be empty.
  Mask mask;
  Image<float> flat;
  Image<float> dark;
  std::optional<Dummy> dummy;  // as stated
  // Whether that is a Lambda's 0, which pyFAI states for all of them although it is a count.
  bool dummy_is_a_count = false;
  // For each pixel, corners A to D, each as (height, along axis 1, along axis 2) in metres. Empty
  // for a plain grid.
  std::vector<float> corners;
  bool has_heights = false;  // some corner's is not 0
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
  std::shared_ptr<const PanelSet> panels;
  std::optional<Sensor> sensor;

  bool is_flat() const { return !panels && !(file && file->has_heights); }
};

// A detector that pyFAI names, as it comes. Case, spaces and punctuation do not count. Throws
// InputError with the nearest known names.
Detector named_detector(std::string_view name);

// Throws InputError, with both shapes, unless frames of this shape can come from the detector.
void require_fit(const Detector& detector, Shape frame);

// The rules, narrowed by what a detector of panels says of its values. Their own dummy wins.
PixelRules within_limits(const Detector& detector, PixelRules rules);

// The gaps between modules, in storage order; empty where there are none.
Mask gap_mask(const Detector& detector, Shape frame);

}  // namespace ringsum
