#include "cli/fatal_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <utility>

#include "hdf5/handle.hpp"
#include "hdf5/watch.hpp"
#include "source/source.hpp"

namespace ringsum {
namespace {

constexpr int restarts_before_trials = 2;

constexpr int marks_an_output = -1;  // in place of a signal

// In the journal, the file's name follows.
struct FatalEntry {
  int signal = 0;
  int is_after_set_up = 0;
  size_t name_bytes = 0;
};

// Under the Lock, once libhdf5 is in use.
struct FatalFiles {
  int journal = -1;
  off_t bytes_read = 0;
  // A file that was fatal only after set-up is refused only then. The set-up so gives the same
  // frames as before, and the output can be resumed.
  std::map<std::string, FatalEntry> refused;
  std::array<int, 2> counts = {};  // in set-up, and after it
  std::set<std::string> names;     // that Handles point to
  std::set<std::pair<std::string, bool>> tried;
  std::set<std::string> earlier_outputs;  // that earlier starts began
  bool (*is_stopped)() = nullptr;
  bool is_trial = false;
  pid_t trier = 0;
  int trier_socket = -1;
};

FatalFiles& fatal_files() {
  static auto* const files = new FatalFiles;  // never destroyed, as Handles may outlive main
  return *files;
}

std::string real_path_of(const std::filesystem::path& file) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(file, error);
  return error ? file : real;
}

// Returns a warning about the last.
std::string read_new_entries(bool is_start = false) {
  FatalFiles& files = fatal_files();
  std::string warning;
  FatalEntry entry;
  while (pread(files.journal, &entry, sizeof entry, files.bytes_read) == sizeof entry) {
    std::string name(std::min<size_t>(entry.name_bytes, PATH_MAX), '\0');
    files.bytes_read += sizeof entry;
    if (pread(files.journal, name.data(), name.size(), files.bytes_read) != std::ssize(name)) break;
    files.bytes_read += std::ssize(name);
    if (entry.signal == marks_an_output) {
      if (is_start) files.earlier_outputs.insert(name);
      continue;
    }
    ++files.counts[entry.is_after_set_up != 0];
    // Fatal twice: it has stayed open since the set-up.
    const auto [known, is_new] = files.refused.emplace(real_path_of(name), entry);
    if (!is_new) known->second.is_after_set_up = 0;
    warning = fmt::format("{}: {}; starting again, and taking it as unreadable", name,
                          fatal_cause(entry.signal));
  }
  return warning;
}

void expect_not_fatal(const std::string& real_path) {
  const auto& refused = fatal_files().refused;
  const auto found = refused.find(real_path);
  if (found == refused.end()) return;
  if (found->second.is_after_set_up != 0 && !hdf5::has_set_up_ended()) return;
  throw hdf5::Error(fatal_cause(found->second.signal));
}

bool start_trier() {
  FatalFiles& files = fatal_files();
  std::array<int, 2> ends = {};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const char* const words[] = {"ringsum", trial_command, nullptr};
  const int error = posix_spawn(&files.trier, this_program, &actions, nullptr,
                                const_cast<char* const*>(words), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error != 0) close(ends[0]);
  if (error == 0) files.trier_socket = ends[0];
  return error == 0;
}

// A trial that cannot be made, or that finds nothing, costs at worst another restart.
void try_in_other_process(const std::string& real_path) {
  FatalFiles& files = fatal_files();
  if (files.is_stopped() || (files.trier_socket < 0 && !start_trier())) return;
  const std::string request = (hdf5::has_many_jobs()      ? "2"
                               : hdf5::has_set_up_ended() ? "1"
                                                          : "0") +
                              real_path;
  send(files.trier_socket, request.data(), request.size(), MSG_NOSIGNAL);
  pollfd answer = {files.trier_socket, POLLIN, 0};
  while (poll(&answer, 1, 100) <= 0 && !files.is_stopped()) continue;
  if (char done = 0; recv(files.trier_socket, &done, 1, MSG_DONTWAIT) == 1) return;
  kill(files.trier, SIGKILL);
  waitpid(files.trier, nullptr, 0);
  close(std::exchange(files.trier_socket, -1));
  read_new_entries();
}

// Reads of a file what a run would, were it the only input.
void read_as_a_run_would(const std::string& file) {
  const auto attempt = [](const auto& step) {
    try {
      step();
    } catch (const std::exception&) {
      // The run meets the same error, and reports it.
    }
  };
  const Notify ignore = [](const std::string&) {};
  SourceOptions options;
  options.inputs = {file};
  std::unique_ptr<Source> source;
  attempt([&] { source = open_source(options, ignore, ignore); });
  if (!source) return;
  if (!hdf5::has_set_up_ended()) {
    attempt([&] { source->pixel_mask(); });
    attempt([&] { source->motors_and_counters(); });
    if (!hdf5::has_many_jobs()) return;
  }
  // Chunks are looked up in windows of many frames.
  constexpr int64_t stride = 128;
  for (int64_t frame = 0; frame < source->promised_frames(); frame += stride) {
    attempt([&] { source->open_frame(frame, {}); });
  }
}

}  // namespace

std::string read_fatal_files(bool (*is_stopped)()) {
  FatalFiles& files = fatal_files();
  files.is_stopped = is_stopped;
  const char* setting = std::getenv(journal_variable);
  // Only a file in memory has seals.
  if (setting == nullptr || fcntl(std::atoi(setting), F_GET_SEALS) < 0) return "";
  files.journal = std::atoi(setting);
  return read_new_entries(true);
}

bool output_was_begun() { return fatal_files().counts[1] > 0; }

int record_fatal_file(const char* file, int signal) {
  int& journal = fatal_files().journal;
  if (journal < 0) journal = memfd_create("ringsum", 0);
  FatalEntry entry = {signal, hdf5::has_set_up_ended(), std::strlen(file)};
  const iovec parts[] = {{&entry, sizeof entry}, {const_cast<char*>(file), entry.name_bytes}};
  return writev(journal, parts, 2) == ssize_t(sizeof entry + entry.name_bytes) ? journal : -1;
}

const char* fatal_cause(int signal) {
  if (signal == 0) return "reading it sent libhdf5 into a loop (see RINGSUM_HDF5_SECONDS)";
  if (signal == SIGABRT) return "reading it crashed libhdf5 (abort)";
  if (signal == SIGFPE) return "reading it crashed libhdf5 (arithmetic error)";
  if (signal == SIGILL) return "reading it crashed libhdf5 (illegal instruction)";
  return "reading it crashed libhdf5 (bad memory access)";
}

const char* admit_file(const std::filesystem::path& file) {
  FatalFiles& files = fatal_files();
  if (!files.refused.empty()) {
    const std::string real_path = real_path_of(file);
    const bool is_after_set_up = hdf5::has_set_up_ended();
    // A set-up that has been passed once must come out the same.
    const bool is_in_doubt = files.counts[is_after_set_up] >= restarts_before_trials &&
                             (is_after_set_up || !output_was_begun());
    expect_not_fatal(real_path);
    if (is_in_doubt && !files.is_trial && files.tried.emplace(real_path, is_after_set_up).second) {
      try_in_other_process(real_path);
      expect_not_fatal(real_path);
    }
  }
  return files.names.insert(file).first->c_str();
}

bool note_output(const std::filesystem::path& output, bool begins) {
  if (fatal_files().earlier_outputs.contains(output)) return true;
  if (begins) record_fatal_file(output.c_str(), marks_an_output);
  return false;
}

void serve_trials() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fatal_files().is_trial = true;
  std::array<char, PATH_MAX + 1> request = {};
  for (ssize_t size = 0; (size = recv(STDIN_FILENO, request.data(), request.size(), 0)) > 0;) {
    if (request[0] == '1') hdf5::end_set_up();
    if (request[0] == '2') hdf5::begin_many_jobs();
    read_as_a_run_would(std::string(&request[1], size - 1));
    send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
  }
  _exit(0);
}

}  // namespace ringsum
