// What can be refused from the options alone, before any file is opened.
#pragma once

#include "pipeline/options.hpp"

namespace ringsum {

// Throws InputError, naming the flag.
void check_options(const Options& options);

}  // namespace ringsum
