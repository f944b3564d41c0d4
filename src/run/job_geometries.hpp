// What the output of a job with several geometries says of them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "output/description.hpp"
#include "ringsum/options.hpp"
#include "source/source.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

// Its frames have the same numbers as the first detector's.
struct FurtherDetector {
  Options options;
  std::shared_ptr<const Source> source;
  std::shared_ptr<const Recipe> recipe;  // with the geometry of its first frame
};

struct JobGeometries {
  std::vector<FurtherDetector> further;
  // What the geometries follow, for each frame taken: a goniometer's motors, "wavelength",
  // "incident_angle" and "tilt_angle". Sorted by name.
  std::vector<Motor> values;
  std::vector<std::string> fingerprint;  // of all the frames' geometries
  bool has_one_wavelength = true;
};

}  // namespace ringsum
