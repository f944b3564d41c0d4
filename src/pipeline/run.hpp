// One whole run: files in, patterns out.
#pragma once

#include "pipeline/observer.hpp"
#include "pipeline/options.hpp"

namespace ringsum {

// Throws InputError before the output is touched, and RunError if the output cannot be created.
// Whatever goes wrong later is in the summary.
Summary run_integration(const Options& options, const Observer& observer);

}  // namespace ringsum
