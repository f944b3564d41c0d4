#include "schedule/balance.hpp"

#include <algorithm>
#include <cmath>

namespace ringsum {
namespace {

constexpr int least_feeders = 2;  // one reads while the card works for the other
constexpr double fading = 0.8;    // of the earlier batches' weight, with each new one

// A GPU that shares a job gets short batches until it is known how it takes so many feeders, and
// never long ones.
constexpr int64_t first_rows = 2;
constexpr double trial_rows = 8;
constexpr double longest_shared_batch = 0.25;
// For the CPU, while a GPU may soon want its threads.
constexpr double longest_batch_on_call = 0.1;
// A GPU that does not pay is tried again after this many times the batch that showed it.
constexpr double rest_factor = 30;
// A thread stays a feeder if on the CPU it would do less than this part of what feeders do.
constexpr double negligible_share = 1.0 / 8;

constexpr double least_work_for_a_thread = 2e-4;  // several times what it takes to start one
constexpr double least_worth_saving = 0.2;        // by throwing away part of a batch
constexpr double untried_gpu_speedup = 4;

}  // namespace

std::optional<size_t> Balance::cpu() const {
  for (size_t device = 0; device < devices_.size(); ++device) {
    if (!devices_[device].is_gpu && !devices_[device].is_lost) return device;
  }
  return std::nullopt;
}

int Balance::devices_left() const {
  return static_cast<int>(std::ranges::count(devices_, false, &Device::is_lost));
}

int Balance::threads_wanted(int64_t rows_left) const {
  int least = 0;
  double seconds_per_row = 0;
  for (const Device& device : devices_) {
    if (device.is_lost) continue;
    least += device.is_gpu ? least_feeders : int{device.is_named};
    seconds_per_row =
        std::max(seconds_per_row,
                 device.pace.known() ? device.pace.seconds_per_row(device.pace.crowd()) : 1);
  }
  const double worth = 1 + double(rows_left) * seconds_per_row / least_work_for_a_thread;
  return static_cast<int>(
      std::min({double(std::max(cpu_threads_, least)), double(rows_left), worth}));
}

void Balance::join(size_t thread, int node) {
  if (thread >= threads_.size()) threads_.resize(thread + 1);
  threads_[thread].is_present = true;
  threads_[thread].node = node;
}

void Balance::leave(size_t thread) {
  if (const auto& turn = threads_[thread].turn) --devices_[turn->device].serving;
  threads_[thread] = {};
}

// A thread on another node feeds only where the threads on the GPU's own node are too few.
bool Balance::has_room(size_t device, int node, double now) const {
  const Device& gpu = devices_[device];
  const bool keeps_one = gpu.is_named || now >= gpu.pace.retry_at;
  const double feeders = std::max(std::round(gpu.pace.feeders), keeps_one ? 1.0 : 0.0);
  if (gpu.serving >= feeders) return false;
  if (gpu.node < 0 || node < 0 || node == gpu.node) return true;
  const auto would_feed = [&](const Thread& thread) {
    if (!thread.is_present) return false;
    if (thread.turn && devices_[thread.turn->device].is_gpu) return thread.turn->device == device;
    return thread.node == gpu.node;
  };
  return double(std::ranges::count_if(threads_, would_feed)) < feeders;
}

// The one with the smallest part of its feeders. One on another node must be twice as short.
std::optional<size_t> Balance::neediest_gpu(int node, bool with_room, double now) const {
  std::optional<size_t> neediest;
  double least = 0;
  for (size_t device = 0; device < devices_.size(); ++device) {
    const Device& gpu = devices_[device];
    if (!gpu.is_gpu || gpu.is_lost || (with_room && !has_room(device, node, now))) continue;
    const bool is_far = gpu.node >= 0 && node >= 0 && node != gpu.node;
    const double fill = (gpu.serving + 0.5) / std::max(gpu.pace.feeders, 0.5) * (is_far ? 2 : 1);
    if (neediest && fill >= least) continue;
    neediest = device;
    least = fill;
  }
  return neediest;
}

std::optional<size_t> Balance::choose_device(int node, int64_t rows_left, double now) const {
  const std::optional<size_t> cpu = this->cpu();
  for (size_t device = 0; device < devices_.size(); ++device) {
    const Device& named = devices_[device];
    if (named.is_named && !named.is_lost && named.serving == 0) return device;
  }
  if (!cpu || devices_[*cpu].serving >= cpu_threads_) return neediest_gpu(node, false, now);
  // Without a time for the CPU there is no telling whether a GPU pays.
  const bool is_untried = !devices_[*cpu].pace.known() && devices_[*cpu].serving == 0;
  if (is_untried && seconds_left(rows_left, now) > 1) return cpu;
  return neediest_gpu(node, true, now).value_or(*cpu);
}

// A device that has not been timed passes for the first that has, and failing that all are alike.
double Balance::seconds_per_row(size_t device, int more_threads) const {
  const auto known = [](const Device& other) { return other.pace.known(); };
  const Device& own = devices_[device];
  if (known(own)) return own.pace.seconds_per_row(std::max(1, own.serving + more_threads));
  const auto other = std::ranges::find_if(devices_, known);
  return other == devices_.end() ? 1e3 : other->pace.seconds_per_row(other->pace.crowd());
}

// If all threads are to end together, those between batches serving the given device.
double Balance::seconds_to_finish(int64_t rows_left, size_t idle_serve, double now) const {
  auto rows = static_cast<double>(rows_left);
  double rate = 0;
  for (const Thread& thread : threads_) {
    if (!thread.is_present) continue;
    if (!thread.turn) {
      rate += 1 / seconds_per_row(idle_serve, 1);
      continue;
    }
    const double own_rate = 1 / seconds_per_row(thread.turn->device, 0);
    rate += own_rate;
    rows += std::max(0.0, double(thread.turn->rows) - (now - thread.start) * own_rate);
  }
  return rate > 0 ? rows / rate : rows * seconds_per_row(idle_serve, 1);
}

std::optional<double> Balance::seconds_left(int64_t rows_left, double now) const {
  for (size_t device = 0; device < devices_.size(); ++device) {
    if (devices_[device].pace.known()) return seconds_to_finish(rows_left, device, now);
  }
  return std::nullopt;
}

size_t Balance::quickest_for_one_row(size_t chosen) const {
  for (size_t device = 0; device < devices_.size(); ++device) {
    const Device& other = devices_[device];
    const bool is_free = other.is_gpu || other.serving < cpu_threads_;
    if (other.is_lost || !is_free || !other.pace.known()) continue;
    if (seconds_per_row(device, 1) < seconds_per_row(chosen, 1)) chosen = device;
  }
  return chosen;
}

int64_t Balance::batch_limit(size_t device) const {
  const Device& own = devices_[device];
  if (devices_left() == 1) return own.most_rows;
  if (!own.pace.known()) return own.is_gpu ? std::min(own.most_rows, first_rows) : own.most_rows;
  auto most = static_cast<double>(own.most_rows);
  if (own.is_gpu) {
    most = std::min(most, longest_shared_batch / seconds_per_row(device, 1));
    const std::optional<size_t> cpu = this->cpu();
    const bool can_grow = cpu && devices_[*cpu].serving > int{devices_[*cpu].is_named};
    if ((own.pace.is_growing && can_grow) || own.serving > 1.25 * own.pace.crowd())
      most = std::min(most, trial_rows);
  } else {
    const auto will_call = [](const Device& gpu) {
      return gpu.is_gpu && !gpu.is_lost && gpu.pace.is_growing;
    };
    if (std::ranges::any_of(devices_, will_call)) {
      most = std::min(most, longest_batch_on_call / seconds_per_row(device, 1));
    }
  }
  return static_cast<int64_t>(std::max(most, 1.0));
}

std::optional<Balance::Turn> Balance::choose(size_t thread, int64_t rows_left, double now) const {
  std::optional<size_t> device = choose_device(threads_[thread].node, rows_left, now);
  if (!device) return std::nullopt;
  const double seconds = seconds_to_finish(rows_left, *device, now);
  if (seconds < seconds_per_row(*device, 1)) device = quickest_for_one_row(*device);
  const double rows = std::ceil(seconds / seconds_per_row(*device, 1) - 1e-6);
  return Turn{*device, static_cast<int64_t>(std::clamp(rows, 1.0, double(batch_limit(*device))))};
}

void Balance::begin(size_t thread, Turn turn, double now) {
  Device& device = devices_[turn.device];
  device.most_serving = std::max(device.most_serving, ++device.serving);
  threads_[thread].turn = turn;
  threads_[thread].start = now;
  threads_[thread].crowd = device.serving;
}

// Half as many feeders again as are busy on average keep a card's queue from running dry: an H100's
// bus takes what 7 threads read, and 12 fill it. But where the CPU is nearly as quick, those who
// wait cost more than the last of the card's speed.
double Balance::feeders_worth(const Device& gpu, double crowd, double seconds,
                              Timing timing) const {
  const double busy = crowd * (1 - timing.waited / seconds);
  const double to_saturate = 1.5 * (busy + 1);
  const std::optional<size_t> cpu = this->cpu();
  if (!cpu) return to_saturate;
  if (!devices_[*cpu].pace.known()) return std::max(to_saturate, gpu.pace.feeders);
  // The CPU's threads that would do as much as the card did.
  const double equals = crowd * seconds_per_row(*cpu, 0) * timing.rows / seconds;
  const double affordable = (busy + equals) / 2;
  if (equals < crowd) return std::floor(std::min(affordable, equals));
  const bool seldom_waits = busy > 0.75 * crowd;
  // Threads come free only as their batches end, so a card that shows promise gets them all.
  const bool shows_promise = busy > 0.6 * crowd && equals > 1.5 * crowd;
  if (shows_promise && gpu.pace.is_growing && 4 * crowd <= cpu_threads_) return cpu_threads_;
  const double least = seldom_waits ? std::min(to_saturate, std::max(crowd + 1, equals)) : 1;
  return std::max({least, std::min(to_saturate, affordable), equals * negligible_share});
}

void Balance::end(size_t thread, Timing timing, double now) {
  Thread& own = threads_[thread];
  if (!own.turn) return;
  Device& device = devices_[own.turn->device];
  const double crowd = (own.crowd + device.serving--) / 2.0;
  const double seconds = std::max(now - own.start, 1e-9);
  own.turn.reset();
  if (timing.rows <= 0) return;

  Pace& pace = device.pace;
  timing.waited = std::min(timing.waited, seconds);
  if (device.is_gpu) {
    const double worth = std::min(feeders_worth(device, crowd, seconds, timing),
                                  2.0 * std::max(cpu_threads_, least_feeders));
    if (timing.is_warm) pace.is_growing = worth > 1.25 * crowd;
    if (worth > pace.feeders) {
      pace.feeders = worth;
    } else if (timing.is_warm) {
      pace.feeders += (worth - pace.feeders) / crowd;
    }
    if (pace.feeders < 0.5) pace.retry_at = now + rest_factor * seconds;
  }
  // The time of a first batch serves only until there is a better one.
  const bool is_slower = pace.known() && seconds > timing.rows * pace.seconds_per_row(crowd);
  if (!timing.is_warm && is_slower) return;
  const double kept = pace.is_warm ? fading : 0;
  pace.is_warm = pace.is_warm || timing.is_warm;
  pace.rows = kept * pace.rows + timing.rows;
  pace.busy = kept * pace.busy + seconds - timing.waited;
  pace.waited = kept * pace.waited + timing.waited;
  pace.crowd_rows = kept * pace.crowd_rows + crowd * timing.rows;
}

std::optional<size_t> Balance::rescuer(size_t thread, double share_done, double now) const {
  const Thread& own = threads_[thread];
  if (!own.turn || share_done <= 0) return std::nullopt;
  const double whole = (now - own.start) / share_done;
  double to_beat = (whole * (1 - share_done) - least_worth_saving) / 2;
  std::optional<size_t> best;
  for (size_t device = 0; device < devices_.size(); ++device) {
    const Device& other = devices_[device];
    if (device == own.turn->device || other.is_lost) continue;
    if (other.is_gpu ? !has_room(device, -1, now) : other.serving >= cpu_threads_) continue;
    if (!other.is_gpu && !other.pace.known()) continue;
    const double seconds = other.pace.known() ? seconds_per_row(device, 1) * double(own.turn->rows)
                                              : whole / untried_gpu_speedup;
    if (seconds >= to_beat) continue;
    best = device;
    to_beat = seconds;
  }
  return best;
}

}  // namespace ringsum
