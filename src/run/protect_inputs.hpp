// Keeps a run from writing to anything that it reads, under whatever name.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "ringsum/options.hpp"

namespace ringsum {

// A shell pattern that is given again also matches what the first run wrote. Throws InputError.
void drop_output_from_inputs(Options& options);

// Throws InputError if one of `outputs`, or the report, is a file that the options name or one of
// `files_read`, or if the report is one of `outputs`.
void protect_inputs(const Options& options, const std::vector<std::string>& files_read,
                    const std::vector<std::filesystem::path>& outputs);

}  // namespace ringsum
