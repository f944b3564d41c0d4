// The mappings of a virtual dataset.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/limits.hpp"
#include "source/files/mosaic.hpp"
#include "hdf5/node.hpp"

namespace ringsum::hdf5 {

// The size of a selection that goes on for as long as its source does.
constexpr int64_t endless = limits::frames;

struct Mapping {
  std::string file, dataset;  // %b stands for the number of a block along the endless axis
  Handle to, from;

  bool is_numbered() const;
  Route source(const Node& virtual_dataset, int64_t block) const;
};

// All of these need the Lock, and throw Error.
std::vector<Mapping> mappings_of(const Node& dataset);

// Empty unless the selection is regular, and a rectangle in each of its planes. `sizes` are those
// of the array that it selects from.
std::optional<Region> region_of(hid_t space, const std::vector<int64_t>& sizes);

// For any list of planes that have the same rectangle: the runs of them along the third last axis,
// in order. Empty for other selections.
std::vector<Region> runs_of(hid_t space, const std::vector<int64_t>& sizes);

}  // namespace ringsum::hdf5
