// The `info` command: what the inputs hold and how they would be read.
#pragma once

#include "source/source.hpp"

namespace ringsum {

// Prints to standard output and returns the exit status. Throws InputError.
int run_info(const SourceOptions& options, bool json);

}  // namespace ringsum
