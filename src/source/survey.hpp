// Decides which of the files that the inputs name make up the series, and opens those.
#pragma once

#include <vector>

#include "source/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

// Returns at least one scan. `notify` hears of each file that is left out. Throws InputError.
std::vector<Scan> survey(const SourceOptions& options, const Notify& notify);

}  // namespace ringsum
