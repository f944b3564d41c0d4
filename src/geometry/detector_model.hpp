// The detectors that have a name, as data.
#pragma once

#include <array>
#include <span>
#include <string_view>

#include "common/image.hpp"

namespace ringsum {

enum class PixelPattern {
  uniform,
  wide_borders,   // the pixels on both sides of an inner module border are wider
  spaced_strips,  // the same along a row; the rows of modules lie `strip_spacing` apart
  hexagonal,
  curved,  // not supported
};

enum class GapPattern {
  none,
  between_modules,
  module_rims,
  outside_disc,
  outside_spline,
  jungfrau_8m,
  jungfrau_16m,
};

// What the models of one product line share. Sizes are before binning, lengths in metres.
struct DetectorFamily {
  double pixel1 = 0;
  double pixel2 = pixel1;
  GapPattern gaps = GapPattern::none;
  Shape module = {};
  Shape gap = {};
  int seam_columns = 0;  // masked in the middle of each module, where two sensors meet
  bool flags_invalid_pixels = false;
  PixelPattern grid = PixelPattern::uniform;
  double border_width = 1;  // in pixels
  double strip_spacing = 0;
  bool ignores_orientation = false;
  bool scans_a_plate = false;    // larger pixels make a smaller frame without binning
  bool free_pixel_size = false;  // a pixel size in a PONI file does not imply binning
  // The maker's pixel size at binning 1, 2, 3...; 0 where it is simply the multiple.
  std::array<double, 10> binned_pixel = {};
};

struct DetectorModel {
  std::string_view name;
  Shape shape;  // 0 x 0 for a whole product line, whose PONI must give max_shape
  DetectorFamily family;
  std::string_view aliases = {};  // separated by '|'
  int usual_binning = 1;
};

// The size of `binning` pixels of size `unbinned`, or the maker's figure for it.
double binned_pixel(const DetectorFamily& family, double unbinned, int64_t binning);

std::span<const DetectorModel> detector_models();

}  // namespace ringsum
