// From what the user typed to a list of files.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "common/input_name.hpp"
#include "common/notify.hpp"

namespace ringsum {

struct Input : InputName {
  enum class Origin : uint8_t { named, pattern, folder };

  Origin origin = Origin::named;
  size_t argument = 0;
  std::filesystem::path top{};  // for search_inputs: the folder that the argument names or lies in
};

// Folders and patterns give their files in natural order. Throws InputError if an argument names
// nothing.
std::vector<Input> expand_inputs(const std::vector<std::string>& arguments);

// The same, a folder at a time, for inputs that may hold many series. `take` gets each folder's
// files before those below it, and erases the subfolders that are not to be searched. No folder
// comes twice, and symbolic links come last. `warn` hears of folders that cannot be listed.
using TakeFiles =
    std::function<void(std::vector<Input> files, std::vector<std::string>& subfolders)>;
void search_inputs(const std::vector<std::string>& arguments, bool recursive, const TakeFiles& take,
                   const Notify& warn);

}  // namespace ringsum
