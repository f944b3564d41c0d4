// The NeXus files in which pyFAI saves a detector. The only part of this room that uses HDF5.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "common/pixel_rules.hpp"
#include "geometry/detector.hpp"

namespace ringsum {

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
};

// Throws InputError.
Detector read_detector_file(const std::filesystem::path& path);

}  // namespace ringsum
