// A list of numbers in a file of its own, such as a monitor's values.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace ringsum {

// From NumPy's .npy, or from text with a number on each line or all on one. Headings and comments
// are passed over. Throws InputError, calling the file a `kind`.
std::vector<double> read_number_list(const std::filesystem::path& file, std::string_view kind);

}  // namespace ringsum
