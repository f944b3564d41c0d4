// How an image is named: FILE, or FILE::SELECTOR. A selector is an HDF5 path or a list of
// KEY=VALUE, and may end in a slice: a.h5::/data,slice=1 or a.edf::slice=2:10.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ringsum {

// A silx: or fabio: URL, as pyFAI takes them, in the form above. Any other name, and that of an
// existing file, comes back as it is. Throws InputError.
std::string plain_reference(const std::string& name);

struct Selector {
  std::string path;   // all but the slice
  std::string slice;  // as in NumPy, without the brackets; empty for every frame
};

Selector split_selector(std::string_view selector);

struct SlicedPlanes {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;

  int64_t at(int64_t index) const { return first + index * step; }
};

// The images that `slice` takes from an array whose last two axes are an image, numbered in
// row-major order. Throws InputError, naming `label`, unless they are whole and evenly spaced.
SlicedPlanes select_planes(std::string_view slice, std::span<const int64_t> dimensions,
                           std::string_view label);

}  // namespace ringsum
