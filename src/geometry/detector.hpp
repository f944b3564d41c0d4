// A detector: where its pixels lie in its own plane, and which of them are gaps.
#pragma once

#include <optional>
#include <string>

#include "common/image.hpp"

namespace ringsum {

struct Detector {
  std::string name = "Detector";
  double pixel1 = 0;  // metres, between rows
  double pixel2 = 0;  // metres, between columns
  std::optional<Shape> shape;
  int orientation = 3;
  // The detector writes -2, give or take 1.5, cast to the pixel type, in pixels that are invalid.
  bool flags_invalid_pixels = false;
};

// The gaps between modules, in storage order; empty where there are none.
Mask gap_mask(const Detector& detector, Shape frame);

}  // namespace ringsum
