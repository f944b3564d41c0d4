// The files that have crashed libhdf5 or made it loop. A journal in memory carries them from one
// start of the command to the next.
#pragma once

#include <filesystem>
#include <string>

namespace ringsum {

constexpr const char* this_program = "/proc/self/exe";
constexpr const char* journal_variable = "RINGSUM_JOURNAL";  // holds its descriptor
constexpr const char* trial_command = "--try-files";

// Reads the journal of an earlier start, and returns a warning about its last file; empty if this
// is the first start. `is_stopped` cuts trials short.
std::string read_fatal_files(bool (*is_stopped)());

// Whether an earlier start had opened the output, which this one must then resume.
bool output_was_begun();

// Both are safe in a signal handler. `signal` is 0 for a loop. The first returns the journal's
// descriptor, or -1.
int record_fatal_file(const char* file, int signal);
const char* fatal_cause(int signal);

// For hdf5::Watcher: throws hdf5::Error for a file that is known to be fatal.
//
// Each restart repeats the set-up. So from the second on, a second process tries each file first,
// and only that process starts again.
const char* admit_file(const std::filesystem::path& file);

// For hdf5::Watcher too.
bool note_output(const std::filesystem::path& output, bool begins);

// Is that process.
[[noreturn]] void serve_trials();

}  // namespace ringsum
