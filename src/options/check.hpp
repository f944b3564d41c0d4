// What can be refused from the options alone, before any file is opened.
#pragma once

#include "ringsum/options.hpp"

namespace ringsum {

// Throws InputError, naming the flag.
void check_options(const Options& options);
// Likewise, but with no regard to the inputs and the output.
void check_settings(const Options& options);

}  // namespace ringsum
