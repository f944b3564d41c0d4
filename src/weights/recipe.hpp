// Everything that decides the numbers, apart from the frames themselves.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "common/image.hpp"
#include "common/pixel_rules.hpp"
#include "geometry/geometry.hpp"
#include "geometry/pixel_coordinates.hpp"  // Polarization
#include "geometry/unit.hpp"
#include "plan/reduction.hpp"
#include "plan/shared_image.hpp"

namespace ringsum {

// The range of a periodic unit runs upwards from low, and wraps.
struct Binning {
  // The first axis, which is the last dimension of a result.
  Unit unit = find_unit("q_nm^-1");
  int64_t radial_bins = 1000;
  std::optional<Range> radial_range;
  bool logarithmic = false;
  std::vector<double> edges;  // ascending; in place of the three above
  bool is_roi = false;        // one bin, which takes only the part of each pixel that lies in it

  Unit second_unit = find_unit("chi_deg");
  int64_t second_bins = 0;            // 0 for a 1D pattern
  std::optional<Range> second_range;  // without bins, the band that a pattern is taken from
  bool with_1d = false;               // a cake, and the 1D pattern too

  // In place of second bins, either of these gives several patterns.
  std::vector<Range> sectors;  // bands of a periodic second unit, in degrees
  SharedImage<float> regions;  // whole numbers: label k > 0 puts a pixel in pattern k - 1

  Split split = Split::full;
};

// A further reduction of the same frames, with the same corrections.
struct Subentry {
  std::string name;
  Binning binning;
  SharedImage<uint8_t> mask;  // in place of Corrections::mask
  Statistics statistics;
  std::vector<std::string> files_read{};  // that the options do not name
};

// How far the pixels reach in the two coordinates of a Grid. Open ranges are taken from this.
struct Coverage {
  static constexpr double infinity = std::numeric_limits<double>::infinity();

  Range first{infinity, -infinity};
  Range second{infinity, -infinity};

  void add(const Coverage& other);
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
  bool per_steradian = false;  // the solid angle is absolute, not 1 at the PONI
  std::optional<Polarization> polarization;
};

// A copy shares the images, so one for another geometry is cheap.
struct Recipe {
  Geometry geometry;
  Shape frame;
  bool flip_rows = false;  // the geometry, with its gaps, describes the frames upside down
  Binning binning;
  Corrections corrections;
  std::optional<Dummy> dummy;
  std::optional<Range> valid_range;  // of the stored values
  Overloads overloads = Overloads::flag;
  bool like_pyfai = false;
  Statistics statistics;
  std::vector<Subentry> subentries;
  // For geometries that share axes: the union of what find_coverage gives for each of them. The
  // pixels of one geometry may then miss every bin.
  std::vector<Coverage> shared_coverage;

  // Those that hold for a flat field too.
  PixelRules dummy_rules() const {
    return {dummy, geometry.detector.flags_invalid_pixels, overloads == Overloads::keep,
            like_pyfai};
  }

  PixelRules pixel_rules() const {
    PixelRules rules = dummy_rules();
    if (valid_range) rules.valid_from = valid_range->low;
    if (valid_range) rules.valid_to = valid_range->high;
    return within_limits(geometry.detector, rules);
  }
};

}  // namespace ringsum
