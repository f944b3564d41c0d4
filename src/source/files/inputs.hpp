// From what the user typed to a list of files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ringsum {

struct Input {
  enum class Origin : uint8_t { named, pattern, folder };

  std::filesystem::path file;
  std::string path;  // what follows "::"
  Origin origin = Origin::named;
  size_t argument = 0;
};

// Splits file.h5::/path or a silx: or fabio: reference, unless there is a file of that whole name.
Input split_input(const std::string& reference);

// Folders and patterns give their files in natural order. Throws InputError if an argument names
// nothing.
std::vector<Input> expand_inputs(const std::vector<std::string>& arguments);

}  // namespace ringsum
