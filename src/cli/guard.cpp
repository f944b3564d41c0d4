#include "cli/guard.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "cli/commands.hpp"
#include "cli/fatal_files.hpp"
#include "common/file_mapping.hpp"
#include "common/limits.hpp"
#include "hdf5/handle.hpp"
#include "hdf5/watch.hpp"

namespace ringsum {
namespace {

constexpr std::array crash_signals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
constexpr double usual_loop_seconds = 60;
constexpr double loop_seconds_once_stopped = 1;

// All that a restart needs is made beforehand, as a crash leaves the heap unfit for use.
struct Guard {
  char** argv = nullptr;
  std::vector<char*> environment;
  std::array<char, 64> journal_setting = {};  // NAME=, and then the descriptor
  sigset_t blocked = {};
  std::array<cpu_set_t, 8> cpus = {};
  std::array<struct sigaction, NSIG> earlier_actions = {};
  double loop_seconds = usual_loop_seconds;
  bool only_tries_files = false;
  const char* why_no_restart = nullptr;
  std::atomic<const std::atomic<bool>*> stop = nullptr;

  bool is_stopped() const { return stop != nullptr && *stop; }
};

Guard* guard = nullptr;  // never freed, as the watchdog outlives main

// From here to on_crash, only calls that are safe in a signal handler.

void erase_progress_bar() {
  if (isatty(STDERR_FILENO) != 0) std::ignore = write(STDERR_FILENO, "\r\033[K", 4);
}

void say_error(std::initializer_list<const char*> parts) {
  std::array<char, 8192> line = {};
  size_t size = 0;
  const auto add = [&](const char* text) {
    for (; *text != '\0' && size + 1 < line.size(); ++text) {
      line[size++] = static_cast<unsigned char>(*text) < ' ' ? '?' : *text;
    }
  };
  add("ringsum: error: ");
  std::ranges::for_each(parts, add);
  line[size++] = '\n';
  erase_progress_bar();
  std::ignore = write(STDERR_FILENO, line.data(), size);
}

void restart(int journal) {
  auto& setting = guard->journal_setting;
  std::to_chars(std::ranges::find(setting, '\0'), &setting.back(), journal);
  // The new program inherits this thread's cores and signal mask. A request to stop waits there
  // until it can be handled.
  sched_setaffinity(0, sizeof guard->cpus, guard->cpus.data());
  sigset_t blocked = guard->blocked;
  if (guard->stop != nullptr) {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&blocked, signal);
  }
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
  erase_progress_bar();
  execve(this_program, guard->argv, guard->environment.data());
}

// `signal` is 0 for a loop.
[[noreturn]] void give_up_on(const char* file, int signal) {
  if (guard->is_stopped()) {
    say_error(
        {"interrupted while libhdf5 was reading ", file, "; to go on, run it again with --resume"});
    _exit(exit_failed);
  }
  if (guard->why_no_restart == nullptr) {
    const int journal = record_fatal_file(file, signal);
    if (guard->only_tries_files) _exit(exit_failed);
    if (journal >= 0) restart(journal);
  }
  say_error({file, ": ", fatal_cause(signal), "; ",
             guard->why_no_restart != nullptr ? guard->why_no_restart
                                              : "ringsum cannot start again, so leave it out"});
  _exit(exit_failed);
}

void on_crash(int signal, siginfo_t* info, void*) {
  const bool was_sent = info->si_code <= 0;
  if (!was_sent || info->si_pid == getpid()) {
    if (const char* file = hdf5::file_of_this_thread()) give_up_on(file, signal);
    say_error(
        {"the program crashed, and not while libhdf5 was reading an input; please report "
         "it. --resume keeps the rows that are done"});
  }
  // A fault happens again on return, and then takes its usual course.
  sigaction(signal, &guard->earlier_actions[signal], nullptr);
  if (was_sent) raise(signal);
}

// Endless recursion uses up the thread's own stack, so the handler needs another.
class SignalStack {
 public:
  SignalStack() {
    stack_t stack = {};
    sigaltstack(nullptr, &stack);
    if ((stack.ss_flags & SS_DISABLE) == 0) return;  // a sanitizer's
    constexpr size_t size = 64 << 10;
    bytes_.reset(new (std::nothrow) char[size]);
    stack = {bytes_.get(), 0, size};
    if (bytes_) sigaltstack(&stack, nullptr);
  }

  ~SignalStack() {
    const stack_t none = {nullptr, SS_DISABLE, 0};
    if (bytes_) sigaltstack(&none, nullptr);
  }

 private:
  std::unique_ptr<char[]> bytes_;
};

// Only CPU time counts, so that neither slow storage nor a suspended job passes for a loop.
void* watch_for_loops(void*) {
  uint64_t step = 0;
  double since = 0;
  while (true) {
    usleep(100'000);
    const hdf5::Activity activity = hdf5::current_activity();
    timespec used = {};
    if (activity.file == nullptr || clock_gettime(activity.clock, &used) != 0) continue;
    if (hdf5::current_activity().step != activity.step) continue;
    const double seconds = double(used.tv_sec) + 1e-9 * double(used.tv_nsec);
    if (std::exchange(step, activity.step) != activity.step) since = seconds;
    if (seconds - since > guard->loop_seconds ||
        (seconds - since > loop_seconds_once_stopped && guard->is_stopped())) {
      give_up_on(activity.file, 0);
    }
  }
}

// CPU time adds up over restarts, so a job with a limit on it must not spend much on one loop.
double seconds_for_a_loop() {
  const char* setting = std::getenv("RINGSUM_HDF5_SECONDS");
  if (const double given = setting != nullptr ? std::atof(setting) : 0; given > 0) return given;
  rlimit limit = {};
  getrlimit(RLIMIT_CPU, &limit);
  return std::min(usual_loop_seconds, double(limit.rlim_cur) / 10);
}

void start_guarding() {
  guard->loop_seconds = seconds_for_a_loop();
  // Its clean-up at exit goes through whatever a damaged file has left in its caches.
  H5dont_atexit();
  hdf5::set_watcher({[] { thread_local const SignalStack stack; }, admit_file, note_output});

  struct sigaction action = {};
  action.sa_sigaction = on_crash;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int signal : crash_signals) {
    sigaction(signal, &action, &guard->earlier_actions[signal]);
  }
  allow_file_mappings();

  // If the system has no thread to spare, the run goes on, guarded against crashes only.
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 256 << 10);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t watchdog = {};
  pthread_create(&watchdog, &attributes, watch_for_loops, nullptr);
  pthread_attr_destroy(&attributes);
}

// Puts a file in memory, with the same content, in the place of a pipe such as /dev/fd/63. Returns
// whether `name` can then be read a second time.
bool make_rereadable(std::string_view name) {
  struct stat status = {};
  if (stat(name.data(), &status) != 0 || !S_ISFIFO(status.st_mode)) return true;
  int pipe = name == "/dev/stdin" ? STDIN_FILENO : -1;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (name.starts_with(folder)) std::from_chars(&name[folder.size()], name.end(), pipe);
  }
  const int copy = pipe < 0 ? -1 : memfd_create("pipe", 0);
  if (copy < 0) return false;
  fcntl(pipe, F_SETFL, fcntl(pipe, F_GETFL) & ~O_NONBLOCK);
  std::array<char, 4096> block = {};
  // Its reader refuses a longer one.
  for (int64_t size = 0; size <= limits::header_bytes;) {
    const ssize_t count = read(pipe, block.data(), block.size());
    if (count == 0) break;
    if (count < 0 || write(copy, block.data(), count) != count) {
      throw std::system_error(errno, std::generic_category(), fmt::format("cannot read {}", name));
    }
    size += count;
  }
  dup2(copy, pipe);
  close(copy);
  return true;
}

// These two are the only inputs that may be pipes.
bool make_settings_rereadable(char** argv) {
  bool all = true;
  for (; *argv != nullptr; ++argv) {
    const std::string_view word = *argv;
    const std::string_view flag = word.substr(0, word.find('='));
    const char* value = flag == word ? argv[1] : &word[flag.size()] + 1;
    if ((flag == "--poni" || flag == "--config") && value != nullptr) all &= make_rereadable(value);
  }
  return all;
}

}  // namespace

void guard_with_restarts(char** argv, Console& console) {
  guard = new Guard;
  guard->argv = argv;
  const std::string prefix = std::string(journal_variable) + "=";
  std::ranges::copy(prefix, guard->journal_setting.begin());
  for (char** setting = environ; *setting != nullptr; ++setting) {
    if (!std::string_view(*setting).starts_with(prefix)) guard->environment.push_back(*setting);
  }
  guard->environment.insert(guard->environment.end(), {guard->journal_setting.data(), nullptr});
  pthread_sigmask(SIG_SETMASK, nullptr, &guard->blocked);
  sched_getaffinity(0, sizeof guard->cpus, guard->cpus.data());

  const std::string warning = read_fatal_files([] { return guard->is_stopped(); });
  if (!warning.empty()) {
    // The system has named the process after the link that it was started through.
    prctl(PR_SET_NAME, std::filesystem::path(argv[0]).filename().c_str());
    guard->only_tries_files = argv[1] != nullptr && std::string_view(argv[1]) == trial_command;
    console.warning(warning);
  }
  if (!make_settings_rereadable(argv)) {
    guard->why_no_restart =
        "a named pipe cannot be read again, so give --poni and --config as files, or leave it out";
  }
  start_guarding();
  if (guard->only_tries_files) serve_trials();
}

void guard_without_restarts(const char* remedy) {
  guard = new Guard;
  guard->why_no_restart = remedy;
  start_guarding();
}

void guard_until(const std::atomic<bool>* stop) { guard->stop = stop; }

}  // namespace ringsum
