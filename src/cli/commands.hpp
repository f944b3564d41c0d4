// The subcommands. Each returns the exit status, and throws InputError or RunError.
#pragma once

#include <functional>
#include <span>

#include "bench/bench.hpp"
#include "cli/console.hpp"
#include "ringsum/image.hpp"
#include "ringsum/live.hpp"
#include "ringsum/options.hpp"
#include "ringsum/scans.hpp"

namespace ringsum {

constexpr int exit_ok = 0;
constexpr int exit_failed = 1;
constexpr int exit_refused = 2;
constexpr int exit_frames_lost = 3;

int run_integrate(Options options, Console& console);
// The two ends of run_integrate: an observer that prints and that signals stop, and the closing
// messages and report.
Observer console_observer(Console& console);
int conclude(const Options& options, const Summary& summary, Console& console,
             const Energy& energy = {});

std::string closing_line(const Summary& summary);
int exit_status(const Summary& summary);

class Runner;
struct DeviceRequest;
// It is never destroyed: see leave().
Runner& make_command_runner(DeviceRequest request);
// For an output name with fields, after hold_geometry.
int run_jobs(Runner& runner, Options options, const Observer& observer, Console& console,
             const std::function<Energy()>& energy);
// The job's line of --dry-run.
void print_plan(const JobResult& job);

// Names the first few. `advice` says where to find the others.
void tell_failures(const Summary& summary, const char* advice, Console& console);

int run_live_command(Options options, const LiveOptions& live, Console& console);
int run_image(const Options& options, const ImageRequest& request, Console& console);
int run_devices(bool json);
int run_bench(const Options& options, const BenchOptions& bench, bool json, Console& console);
// Replaces this process with the Python package's `plot`, which reads the arguments itself.
int run_plot(std::span<const char* const> arguments);

using Integrate = std::function<int(const Options&, Console&)>;

// Runs the subcommand that the arguments name, or prints the help that they ask for.
int run_command_line(int argc, const char* const* argv, Console& console, const Integrate& run);
// The same, but what is thrown becomes a message and an exit status.
int run_program(int argc, const char* const* argv, Console& console, const Integrate& integrate);

// Returns `status` for main to return, unless a GPU is starting or open: then it ends the process.
int leave(int status);

}  // namespace ringsum
