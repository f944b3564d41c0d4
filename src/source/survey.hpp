// Decides which of the files that the inputs name make up the series, and opens those.
#pragma once

#include <vector>

#include "source/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

// Returns at least one scan. Each file that is left out is told of: to `warn` if it holds frames.
// Throws InputError.
std::vector<Scan> survey(const SourceOptions& options, const Notify& notify, const Notify& warn);

}  // namespace ringsum
