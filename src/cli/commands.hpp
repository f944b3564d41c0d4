// The subcommands. Each returns the exit status, and throws InputError or RunError.
#pragma once

#include <span>

#include "cli/console.hpp"
#include "cli/info.hpp"
#include "ringsum/options.hpp"
#include "synth/synth.hpp"

namespace ringsum {

constexpr int exit_ok = 0;
constexpr int exit_failed = 1;
constexpr int exit_refused = 2;
constexpr int exit_frames_lost = 3;

int run_integrate(const Options& options, Console& console);
int run_devices(bool json);
int run_synth(const SynthOptions& options);
// Replaces this process with the Python package's `plot`, which reads the arguments itself.
int run_plot(std::span<const char* const> arguments);

// Runs the subcommand that the arguments name, or prints the help that they ask for.
int run_command_line(int argc, const char* const* argv, Console& console);

}  // namespace ringsum
