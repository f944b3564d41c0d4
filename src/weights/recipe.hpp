// Everything that decides the numbers, apart from the frames themselves.
#pragma once

#include <cstdint>
#include <optional>

#include "common/image.hpp"
#include "common/pixel_rules.hpp"
#include "geometry/geometry.hpp"
#include "geometry/pixel_coordinates.hpp"  // Polarization
#include "geometry/unit.hpp"
#include "plan/reduction.hpp"
#include "plan/shared_image.hpp"

namespace ringsum {

struct Binning {
  Unit unit = find_unit("q_nm^-1");
  int64_t radial_bins = 1000;
  int64_t azimuthal_bins = 0;  // 0 for a 1D pattern
  bool with_1d = false;        // a cake, and the 1D pattern too
  Split split = Split::full;
  std::optional<Range> radial_range;   // in `unit`
  std::optional<Range> azimuth_range;  // degrees, upwards from low; wraps
};

// Images are in the frames' storage order, and empty when not wanted.
struct Corrections {
  SharedImage<uint8_t> mask;
  bool detector_gaps = true;  // masked too
  SharedImage<float> dark;
  SharedImage<float> flat;
  SharedImage<float> absorption;
  SharedImage<float> variance;  // of each pixel in one frame, for ErrorModel::variance
  bool solid_angle = true;
  std::optional<Polarization> polarization;
};

// A copy shares the images.
struct Recipe {
  Geometry geometry;
  Shape frame;
  bool flip_rows = false;  // the geometry, with its gaps, describes the frames upside down
  Binning binning;
  Corrections corrections;
  std::optional<Dummy> dummy;
  Overloads overloads = Overloads::flag;
  bool like_pyfai = false;
  Statistics statistics;

  PixelRules pixel_rules() const {
    return {dummy, geometry.detector.flags_invalid_pixels, overloads == Overloads::keep,
            like_pyfai};
  }
};

// Throws InputError for settings that make no sense, alone or together.
void check_recipe(const Recipe& recipe);

}  // namespace ringsum
