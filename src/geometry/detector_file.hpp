// The NeXus files in which pyFAI saves a detector. The only part of this room that uses HDF5.
#pragma once

#include <filesystem>
#include <vector>

#include "common/notify.hpp"
#include "geometry/detector.hpp"

namespace ringsum {

struct DetectorFile {
  std::filesystem::path path;
  Mask mask;  // may be empty
  // For each pixel, corners A to D, each as (height, along axis 1, along axis 2) in metres. Empty
  // for a plain grid.
  std::vector<float> corners;
};

// Throws InputError.
Detector read_detector_file(const std::filesystem::path& path, const Notify& notify);

}  // namespace ringsum
