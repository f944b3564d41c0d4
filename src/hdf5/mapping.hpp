// The mappings of a virtual dataset.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "common/limits.hpp"
#include "common/region.hpp"
#include "hdf5/linked_file.hpp"
#include "hdf5/node.hpp"

namespace ringsum::hdf5 {

// The size of a selection that goes on for as long as its source does.
constexpr int64_t endless = limits::frames;

struct Mapping {
  std::string file, dataset;  // %b stands for the number of a block along the endless axis
  Handle to, from;

  bool is_numbered() const;
  bool fills_nothing() const;
  bool takes_whole_source() const;
  LinkedFile source_file(const Node& virtual_dataset, int64_t block) const;  // does not open it
  Route source(const Node& virtual_dataset, int64_t block) const;
};

// All of these need the Lock, and throw Error. A dataset that is not virtual has no mappings.
std::vector<Mapping> mappings_of(const Node& dataset);

// Empty unless the selection is regular, and a rectangle in each of its images. `sizes` are those
// of the array that it selects from.
std::optional<Region> region_of(hid_t space, const std::vector<int64_t>& sizes);

// For any list of images that have the same rectangle: the runs of them along the third last axis,
// in order. Empty for other selections.
std::vector<Region> runs_of(hid_t space, const std::vector<int64_t>& sizes);

// For any selection: the images that it may reach.
struct Reach {
  int64_t first_image = 0;
  int64_t last_image = endless;
  bool is_bounded = false;
  double pixels = INFINITY;  // that it selects in all of them
};
Reach reach_of(hid_t space, const std::vector<int64_t>& sizes);

// Whether the selection has pixels in that image. They are set to 0 in `mask`, if there is one.
bool selects_in(hid_t space, const std::vector<int64_t>& sizes, int64_t image,
                Mask* mask = nullptr);

}  // namespace ringsum::hdf5
