// Which input libhdf5 is working on, so that a program can name the file behind a crash or an
// endless loop. Nothing is recorded until a program sets a watcher; the library never does.
#pragma once

#include <cstdint>
#include <ctime>
#include <filesystem>

namespace ringsum::hdf5 {

// These are called under the Lock.
struct Watcher {
  // Before a thread's first call to libhdf5.
  void (*prepare_thread)();
  // Before a file is opened. Returns a name for it that is never freed, or throws hdf5::Error.
  const char* (*admit)(const std::filesystem::path& file);
  // Whether an earlier start of the command had begun that output. With `begins`, this one does.
  bool (*note_output)(const std::filesystem::path& output, bool begins);
};

// Once, before any other thread starts.
void set_watcher(Watcher watcher);

// Set-up ends when the output is open and the first frame is about to be read.
void end_set_up();

// A run of many jobs has no one set-up. So a file that was fatal is refused from the beginning of
// the next start, which must bring up to date the outputs that earlier starts had begun.
void begin_many_jobs();
// Whether an earlier start had begun it. Call the second before the output is opened.
bool was_output_begun(const std::filesystem::path& output);
bool begin_output(const std::filesystem::path& output);
bool has_many_jobs();

// The next three are safe in a signal handler.
bool has_set_up_ended();

// The input that the calling thread is reading through libhdf5; null if there is none.
const char* file_of_this_thread();

struct Activity {
  const char* file = nullptr;  // null while no thread reads an input through libhdf5
  clockid_t clock = 0;         // that thread's CPU time
  uint64_t step = 0;           // changes between any two calls
};
Activity current_activity();

// For Lock and Handle.
namespace watch {

bool is_on();
void enter();
void leave();
// Returns the name for Handles of that file, or null if nobody watches.
const char* admit(const std::filesystem::path& file);
// The file that this thread's next calls are about; null for one that is not an input.
void turn_to(const char* file);
const char* file_in_hand();

}  // namespace watch
}  // namespace ringsum::hdf5
