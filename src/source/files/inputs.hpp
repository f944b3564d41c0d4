// From what the user typed to a list of files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/input_name.hpp"

namespace ringsum {

struct Input : InputName {
  enum class Origin : uint8_t { named, pattern, folder };

  Origin origin = Origin::named;
  size_t argument = 0;
};

inline InputName split_input(const std::string& text) {
  const InputName name = parse_input_name(text);
  return {name.file, name.selector()};
}

// Folders and patterns give their files in natural order. Throws InputError if an argument names
// nothing.
std::vector<Input> expand_inputs(const std::vector<std::string>& arguments);

}  // namespace ringsum
