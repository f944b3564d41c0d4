// A job from files to a file, and the steps that it is made of.
#pragma once

#include <functional>
#include <memory>

#include "run/runner.hpp"

namespace ringsum {

// Fills in what depends on the output: the unit, if none is given, and which of the inputs are
// meant. All below take settled options. Throws InputError.
void settle_options(Options& options);

// Throws InputError for what is plainly wrong with a run to `options.output`, opening no input.
void check_output_free(const Options& options);

SourceOptions source_options(const Options& options);

// Opens the inputs and prepares the plan, after hold_geometry. Throws InputError.
OpenJob open_files(Runner& runner, Options options, const Observer& observer);

// Opens the job's output, lets `fill` write the rows, and closes it. Throws InputError before the
// output is touched, and RunError if it cannot be created. What goes wrong later is in the summary.
Summary write_output(OpenJob& open, const Observer& observer,
                     const std::function<Summary(Sink&)>& fill);

// The same, filled by the runner.
Summary run_to_file(Runner& runner, OpenJob& open, const Observer& observer);

}  // namespace ringsum
