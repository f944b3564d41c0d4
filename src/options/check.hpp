// What can be refused from the options alone, before any file is opened. All throw InputError,
// naming the flag.
#pragma once

#include "ringsum/integrator.hpp"

namespace ringsum {

void check_options(const Options& options);
// With no regard to the inputs and the output.
void check_settings(const Options& options);

// An Integrator's options, as one call changes them; checked.
Options options_for_call(const Options& integrators, const Call& call);

}  // namespace ringsum
