#include "hdf5/watch.hpp"

#include <pthread.h>

#include <atomic>

#include "hdf5/handle.hpp"

namespace ringsum::hdf5 {
namespace {

Watcher the_watcher = {};
std::atomic<bool> set_up_has_ended = false, runs_many_jobs = false;

// Written by the thread that holds the Lock.
std::atomic<const char*> busy_file = nullptr;
std::atomic<clockid_t> busy_clock = 0;
std::atomic<uint64_t> steps_taken = 0;

thread_local int lock_depth = 0;
thread_local const char* thread_file = nullptr;

void publish_step() {
  steps_taken.store(steps_taken.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  busy_file.store(file_of_this_thread(), std::memory_order_release);
}

clockid_t greet_thread() {
  the_watcher.prepare_thread();
  clockid_t clock = 0;
  pthread_getcpuclockid(pthread_self(), &clock);
  return clock;
}

}  // namespace

void set_watcher(Watcher watcher) { the_watcher = watcher; }

void end_set_up() { set_up_has_ended = !runs_many_jobs; }

void begin_many_jobs() { runs_many_jobs = true; }

bool has_many_jobs() { return runs_many_jobs; }

bool was_output_begun(const std::filesystem::path& output) {
  const Lock lock;
  return watch::is_on() && the_watcher.note_output(output, false);
}

bool begin_output(const std::filesystem::path& output) {
  const Lock lock;
  return watch::is_on() && the_watcher.note_output(output, true);
}

bool has_set_up_ended() { return set_up_has_ended; }

const char* file_of_this_thread() { return lock_depth > 0 ? thread_file : nullptr; }

Activity current_activity() { return {busy_file, busy_clock, steps_taken}; }

bool watch::is_on() { return the_watcher.admit != nullptr; }

void watch::enter() {
  if (!is_on()) return;
  thread_local const clockid_t clock = greet_thread();
  busy_clock.store(clock, std::memory_order_release);
  ++lock_depth;
  publish_step();
}

void watch::leave() {
  if (!is_on()) return;
  --lock_depth;
  publish_step();
}

const char* watch::admit(const std::filesystem::path& file) {
  return is_on() ? the_watcher.admit(file) : nullptr;
}

void watch::turn_to(const char* file) {
  thread_file = file;
  if (lock_depth > 0) publish_step();
}

const char* watch::file_in_hand() { return thread_file; }

}  // namespace ringsum::hdf5
