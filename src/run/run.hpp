// One whole run, files in and patterns out, and the steps that it is made of.
#pragma once

#include <functional>
#include <memory>

#include "ringsum/observer.hpp"
#include "ringsum/options.hpp"
#include "run/pipeline.hpp"

namespace ringsum {

// Fills in what depends on the output: the unit, if none is given, and which of the inputs are
// meant. All below take settled options. Throws InputError.
void settle_options(Options& options);

// Throws InputError before the output is touched, and RunError if the output cannot be created.
// Whatever goes wrong later is in the summary.
Summary run_integration(const Options& options, const Observer& observer,
                        GpuListener on_start = {});

// Throws InputError for what is plainly wrong with a run to `options.output`, opening no input.
void refuse_early(const Options& options);

// Throws InputError.
std::unique_ptr<Source> open_inputs(const Options& options, const Observer& observer);

struct OpenedRun {
  std::unique_ptr<Source> source;
  Job job;
};

// Opens the inputs, builds the plan and opens the pipeline on it. Throws InputError.
OpenedRun open_run(const Options& options, Pipeline& pipeline, const Observer& observer);

// Opens `options.output` for the job, lets `fill` write the rows, and closes it.
Summary write_output(const Options& options, const Job& job, const Plan& plan,
                     const Observer& observer, const std::function<Summary(Sink&)>& fill);

// Runs the job into `options.output`, which records the options. Throws as run_integration does.
Summary run_to_file(const Options& options, const Job& job, Pipeline& pipeline,
                    const Observer& observer);

}  // namespace ringsum
