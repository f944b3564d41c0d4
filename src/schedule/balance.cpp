// Before changing a rule or a constant, see which machines of schedule_balance_test.cpp need it.
#include "schedule/balance.hpp"

#include <algorithm>
#include <cmath>

namespace ringsum {
namespace {

constexpr int least_feeders = 2;  // one reads while the card works for the other
constexpr double fading = 0.8;    // of the earlier batches' weight, with each new one
// A GPU that shares a job may prove slow, so its batches are short until it has been timed with so
// many feeders, and never long.
constexpr double first_rows = 2;
constexpr double trial_rows = 8;
constexpr double longest_shared_batch = 0.25;
// A GPU that does not pay is tried again after this many times the batch that showed it.
constexpr double rest_factor = 30;
// A thread stays a feeder if on the CPU it would do less than this part of what feeders do.
constexpr double negligible_share = 1.0 / 8;
constexpr double least_work_for_a_thread = 2e-4;  // several times what it takes to start one

}  // namespace

std::optional<size_t> Balance::cpu() const {
  for (size_t device = 0; device < devices.size(); ++device) {
    if (!devices[device].is_gpu && devices[device].is_usable) return device;
  }
  return std::nullopt;
}

int Balance::threads_wanted(int64_t rows_left) const {
  int least = 0;
  double slowest = 0;
  for (const Device& device : devices) {
    if (!device.is_usable) continue;
    least += device.is_gpu ? least_feeders : int{device.is_named};
    const DeviceSpeed& speed = device.speed;
    slowest = std::max(slowest, speed.is_known() ? speed.seconds_per_row(speed.threads()) : 1);
  }
  const double worth = 1 + double(rows_left) * slowest / least_work_for_a_thread;
  return static_cast<int>(
      std::min({double(std::max(cpu_threads_, least)), double(rows_left), worth}));
}

void Balance::join(size_t thread, int node) {
  if (thread >= threads_.size()) threads_.resize(thread + 1);
  threads_[thread].is_present = true;
  threads_[thread].node = node;
}

void Balance::leave(size_t thread) {
  if (const auto& batch = threads_[thread].batch) --devices[batch->device].serving;
  threads_[thread] = {};
}

// A thread on another node feeds only where the threads on the GPU's own node are too few.
bool Balance::wants_feeder(size_t device, int node, double now) const {
  const Device& gpu = devices[device];
  const bool keeps_one = gpu.is_named || now >= gpu.speed.retry_at;
  const double feeders = std::max(std::round(gpu.speed.feeders), keeps_one ? 1.0 : 0.0);
  if (gpu.serving >= feeders) return false;
  if (gpu.node < 0 || node < 0 || node == gpu.node) return true;
  const auto would_feed = [&](const Thread& thread) {
    if (thread.batch && devices[thread.batch->device].is_gpu) return thread.batch->device == device;
    return thread.node == gpu.node;
  };
  return double(std::ranges::count_if(threads_, would_feed)) < feeders;
}

// The one with the smallest part of the feeders that it is worth.
std::optional<size_t> Balance::least_fed_gpu(int node, bool if_it_wants, double now) const {
  std::optional<size_t> found;
  double least = 0;
  for (size_t device = 0; device < devices.size(); ++device) {
    const Device& gpu = devices[device];
    if (!gpu.is_gpu || !gpu.is_usable) continue;
    if (if_it_wants && !wants_feeder(device, node, now)) continue;
    const double fill = (gpu.serving + 0.5) / std::max(gpu.speed.feeders, 0.5);
    if (found && fill >= least) continue;
    found = device;
    least = fill;
  }
  return found;
}

std::optional<size_t> Balance::choose_device(int node, int64_t rows_left, double now) const {
  for (size_t device = 0; device < devices.size(); ++device) {
    const Device& named = devices[device];
    if (named.is_named && named.is_usable && named.serving == 0) return device;
  }
  const std::optional<size_t> cpu = this->cpu();
  if (!cpu || devices[*cpu].serving >= cpu_threads_) return least_fed_gpu(node, false, now);
  // Without a time for the CPU there is no telling whether a GPU pays.
  const bool is_untried = !devices[*cpu].speed.is_known() && devices[*cpu].serving == 0;
  if (is_untried && seconds_left(rows_left, now) > 1) return cpu;
  return least_fed_gpu(node, true, now).value_or(*cpu);
}

// A device that has not been timed passes for the first that has, and failing that all are alike.
double Balance::seconds_per_row(size_t device, int more_threads) const {
  const auto is_known = [](const Device& other) { return other.speed.is_known(); };
  const Device& own = devices[device];
  if (is_known(own)) return own.speed.seconds_per_row(std::max(1, own.serving + more_threads));
  const auto other = std::ranges::find_if(devices, is_known);
  return other == devices.end() ? 1e3 : other->speed.seconds_per_row(other->speed.threads());
}

// If all threads are to end together, those between batches serving the given device.
double Balance::seconds_to_finish(int64_t rows_left, size_t idle_serve, double now) const {
  auto rows = static_cast<double>(rows_left);
  double rate = 0;
  for (const Thread& thread : threads_) {
    if (thread.batch) {
      const double own_rate = 1 / seconds_per_row(thread.batch->device, 0);
      rate += own_rate;
      rows += std::max(0.0, double(thread.batch->rows) - (now - thread.start) * own_rate);
    } else if (thread.is_present) {
      rate += 1 / seconds_per_row(idle_serve, 1);
    }
  }
  return rate > 0 ? rows / rate : rows * seconds_per_row(idle_serve, 1);
}

std::optional<double> Balance::seconds_left(int64_t rows_left, double now) const {
  for (size_t device = 0; device < devices.size(); ++device) {
    if (devices[device].speed.is_known()) return seconds_to_finish(rows_left, device, now);
  }
  return std::nullopt;
}

std::optional<Balance::Choice> Balance::choose(size_t thread, int64_t rows_left, double now) const {
  const std::optional<size_t> device = choose_device(threads_[thread].node, rows_left, now);
  if (!device) return std::nullopt;
  const Device& chosen = devices[*device];
  const double each = seconds_per_row(*device, 1);
  // Batches shrink towards the end. The small term keeps rounding from adding a row.
  double rows = std::ceil(seconds_to_finish(rows_left, *device, now) / each - 1e-6);
  if (chosen.is_gpu && std::ranges::count(devices, true, &Device::is_usable) > 1) {
    rows = std::min(rows, chosen.speed.is_known() ? longest_shared_batch / each : first_rows);
  }
  const bool is_more_than_timed =
      chosen.speed.is_known() && chosen.serving > 1.25 * chosen.speed.threads();
  if (chosen.is_gpu && cpu() && is_more_than_timed) rows = std::min(rows, trial_rows);
  return Choice{*device, static_cast<int64_t>(std::clamp(rows, 1.0, double(chosen.most_rows)))};
}

void Balance::begin(size_t thread, Choice choice, double now) {
  Device& device = devices[choice.device];
  device.most_serving = std::max(device.most_serving, ++device.serving);
  threads_[thread].batch = choice;
  threads_[thread].start = now;
  threads_[thread].serving = device.serving;
}

// A quarter more feeders than are busy on average keep a card's queue from running dry: an H200's
// bus takes what 9 threads read, and 12 fill it. But where the CPU is nearly as quick, those who
// wait cost more than the last of the card's speed.
double Balance::feeders_worth(double serving, double seconds, Timing timing) const {
  const double busy = serving * (1 - timing.waited / seconds);
  const double to_saturate = 1.25 * (busy + 1);
  const std::optional<size_t> cpu = this->cpu();
  if (!cpu || !devices[*cpu].speed.is_known()) return to_saturate;
  // The CPU's threads that would do as much as the card did.
  const double equals = serving * seconds_per_row(*cpu, 0) * timing.rows / seconds;
  const double affordable = (busy + equals) / 2;
  if (equals < serving) return std::floor(std::min(affordable, equals));
  // Threads come free only as their batches end, so a card that shows promise gets them all.
  const bool shows_promise = equals > 1.5 * serving && busy > 0.8 * serving;
  if (shows_promise && 4 * serving <= cpu_threads_) return cpu_threads_;
  return std::max(std::min(to_saturate, std::ceil(affordable)), equals * negligible_share);
}

void Balance::end(size_t thread, Timing timing, double now) {
  Thread& own = threads_[thread];
  if (!own.batch) return;
  Device& device = devices[own.batch->device];
  const double serving = (own.serving + device.serving--) / 2.0;
  const double seconds = std::max(now - own.start, 1e-9);
  own.batch.reset();
  if (timing.rows <= 0) return;

  DeviceSpeed& speed = device.speed;
  timing.waited = std::min(timing.waited, seconds);
  if (device.is_gpu) {
    const double worth = feeders_worth(serving, seconds, timing);
    // Up at once, and down by one thread's share.
    if (worth > speed.feeders) {
      speed.feeders = worth;
    } else if (timing.is_warm) {
      speed.feeders += (worth - speed.feeders) / serving;
    }
    if (speed.feeders < 0.5) speed.retry_at = now + rest_factor * seconds;
  }
  // The time of a first batch serves only until there is a better one.
  const bool is_slower = speed.is_known() && seconds > timing.rows * speed.seconds_per_row(serving);
  if (!timing.is_warm && is_slower) return;
  const double kept = speed.is_warm ? fading : 0;
  speed.is_warm = speed.is_warm || timing.is_warm;
  speed.rows = kept * speed.rows + timing.rows;
  speed.busy = kept * speed.busy + seconds - timing.waited;
  speed.waited = kept * speed.waited + timing.waited;
  speed.thread_rows = kept * speed.thread_rows + serving * timing.rows;
}

}  // namespace ringsum
