// Reads an array's rows from the parts themselves, with one open at a time. Through the virtual
// dataset, libhdf5 gives NaN for a part that it cannot open, as when descriptors run out, and it
// may find another file of that name first.
#pragma once

#include <string>
#include <vector>

#include "hdf5/node.hpp"
#include "output/parts_layout.hpp"

namespace ringsum::nexus {

// Every `step`-th row from `first_row` on, and from `first_bin` on along the last axis.
struct Slab {
  std::vector<hsize_t> shape;  // of what is read; empty for a scalar
  hsize_t first_row = 0;
  hsize_t step = 1;
  hsize_t first_bin = 0;
};

// Without a chunk cache, so that only the bytes asked for are read. These two throw hdf5::Error.
hdf5::Handle open_uncached(const hdf5::Node& group, const std::string& path);
void read_slab(hid_t dataset, const Slab& slab, hid_t type, void* out);

// Failures throw InputError, naming the part, or hdf5::Error.
class PartReader {
 public:
  // Whether `array`, which is in an output's `entry`, lies in parts.
  static bool is_needed(const hdf5::Node& entry, const hdf5::Node& array);

  // For `count` rows from `first` on. It refuses a part that is wrong, or lacks one of them that
  // the statuses call integrated.
  PartReader(const hdf5::Node& entry, const hdf5::Node& array, int64_t first, int64_t count);

  void read(const Slab& slab, float* out);

 private:
  void open(int64_t part);

  std::filesystem::path output_;
  PartsLayout parts_;
  std::string name_;           // of the array in a part's group
  std::vector<bool> is_made_;  // a run may have yet to make a part, whose rows are then NaN
  int64_t open_part_ = -1;
  hdf5::Handle dataset_;
};

}  // namespace ringsum::nexus
