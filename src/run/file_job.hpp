// A job from files to a file, and the steps that it is made of.
#pragma once

#include <functional>
#include <memory>

#include "ringsum/scans.hpp"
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

struct PlannedOutput {
  Description description;
  JobResult::Action action = JobResult::Action::create;
  std::string reason{};
  Summary summary{};       // of an output that is skipped
  int64_t most_parts = 0;  // that it may hold open: its own, or those that it was begun in
};

// Decides what becomes of the job's output, and writes nothing. Throws InputError to refuse it.
PlannedOutput plan_output(OpenJob& open, Striping striping = Striping::short_stripes);
// Throws InputError having changed nothing, or RunError.
std::unique_ptr<Sink> open_output(OpenJob& open, const PlannedOutput& planned,
                                  const Observer& observer);
// Completes the summary, with the failure if there is one.
void close_output(const OpenJob& open, Sink& sink, Summary& summary);

// Those three, with `fill` to write the rows unless the output is skipped.
Summary write_output(OpenJob& open, const Observer& observer,
                     const std::function<Summary(Sink&)>& fill,
                     Striping striping = Striping::short_stripes);

// The same, filled by the runner.
Summary run_to_file(Runner& runner, OpenJob& open, const Observer& observer);

}  // namespace ringsum
