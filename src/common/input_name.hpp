// How an image is named: FILE, or FILE::SELECTOR. A selector is an HDF5 path or a list of
// KEY=VALUE, and may end in a slice: a.h5::/data,slice=1 or a.edf::slice=2:10.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace ringsum {

// A silx: or fabio: URL, as pyFAI takes them, in the form above. Any other name, and that of an
// existing file, comes back as it is. Throws InputError.
std::string plain_reference(const std::string& name);

struct InputName {
  std::filesystem::path file;
  std::string path{};   // the selector, less its slice
  std::string slice{};  // as in NumPy, without the brackets; empty for every frame

  bool has_selector() const { return !path.empty() || !slice.empty(); }
  std::string selector() const;
};

// Takes URLs too. The whole name of an existing file has no selector. Throws InputError.
InputName parse_input_name(const std::string& text);
InputName with_selector(const std::filesystem::path& file, const std::string& selector);

// Whether a monitor is a file of its own, and not a counter or a path within each input.
bool names_a_file(const std::string& monitor);

struct SlicedImages {
  int64_t first = 0;
  int64_t count = 0;
  int64_t step = 1;

  int64_t at(int64_t index) const { return first + index * step; }
};

// The images that `slice` takes from an array whose last two axes are an image, numbered in
// row-major order. Throws InputError, naming `label`, unless they are whole and evenly spaced.
SlicedImages select_images(std::string_view slice, std::span<const int64_t> dimensions,
                           std::string_view label);

}  // namespace ringsum
