#include "energy/meter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>

#include "common/threads.hpp"
#include "energy/counters.hpp"
#include "engine/devices.hpp"

namespace ringsum {
namespace {

using Clock = std::chrono::steady_clock;

// The share of a card's run that may pass before NVML is ready. The card's own start fills it.
constexpr double most_time_missed = 0.1;

std::atomic<int> counters_starting = 0;

double seconds_between(Clock::time_point first, Clock::time_point last) {
  return std::chrono::duration<double>(last - first).count();
}

// One counter's progress, across its wraps.
class Tally {
 public:
  Tally(std::string part, const char* source) : part_(std::move(part)), source_(source) {}

  void fail(const std::exception& error) { failure_ = error.what(); }

  void attach(EnergyCounter counter) {
    counter_ = std::move(counter);
    zero();
  }

  void restart() {
    wanted_from_ = Clock::now();
    zero();
  }

  void update() {
    const uint64_t earlier = count_;
    if (!read_counter()) return;
    if (count_ < earlier && counter_.range < earlier) failure_ = "its counter ran backwards";
    total_ += count_ - earlier + (count_ < earlier ? counter_.range : 0);
  }

  EnergyPart reading() const {
    const std::string reason = fault();
    if (!reason.empty()) return {.part = part_, .source = source_, .not_measured = reason};
    return {part_, source_, static_cast<double>(total_) * counter_.joules_per_count,
            seconds_between(first_read_, last_read_)};
  }

 private:
  bool read_counter() try {
    if (!counter_.read || !failure_.empty()) return false;
    count_ = counter_.read();
    last_read_ = Clock::now();
    return true;
  } catch (const std::runtime_error& error) {
    fail(error);
    return false;
  }

  void zero() {
    read_counter();
    first_read_ = last_read_;
    total_ = 0;
  }

  std::string fault() const {
    if (!failure_.empty()) return failure_;
    if (!counter_.read) return fmt::format("the run ended before {} had started", source_);
    const double missed = seconds_between(wanted_from_, first_read_);
    if (missed > most_time_missed * seconds_between(wanted_from_, last_read_)) {
      return fmt::format("{} took {:.2g} s to start, too much of so short a run", source_, missed);
    }
    return total_ == 0 ? "its counter did not advance" : "";
  }

  std::string part_;
  std::string source_;
  std::string failure_;
  EnergyCounter counter_;
  uint64_t count_ = 0;
  uint64_t total_ = 0;
  Clock::time_point wanted_from_ = Clock::now();
  Clock::time_point first_read_;
  Clock::time_point last_read_;
};

}  // namespace

struct EnergyMeter::State {
  explicit State(EnergySources given) : sources(std::move(given)) {}

  void start_card(Tally& tally, const Gpu& gpu) {
    std::unique_lock lock(mutex, std::defer_lock);
    try {
      EnergyCounter counter = nvml_counter(sources.sysfs, sources.nvml, gpu.pci_address, gpu.uuid);
      lock.lock();
      tally.attach(std::move(counter));
    } catch (const std::exception& error) {
      if (!lock) lock.lock();
      tally.fail(error);
    }
    --cards_starting;
    --counters_starting;
    changed.notify_all();
  }

  void poll(const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    while (!changed.wait_for(lock, stop, sources.poll_interval,
                             [&] { return stop.stop_requested(); })) {
      for (Tally& tally : tallies) tally.update();
    }
  }

  const EnergySources sources;
  std::mutex mutex;  // guards what follows
  std::condition_variable_any changed;
  std::list<Tally> tallies;
  std::vector<Gpu> cards;
  int cards_starting = 0;
};

std::optional<double> Energy::joules() const {
  std::optional<double> sum;
  for (const EnergyPart& part : parts) {
    if (part.not_measured.empty()) sum = sum.value_or(0) + part.joules;
  }
  return sum;
}

EnergyMeter::EnergyMeter(EnergySources sources)
    : state_(std::make_shared<State>(std::move(sources))) {
  try {
    for (const EnergyCounter& counter : rapl_counters(state_->sources.sysfs)) {
      state_->tallies.emplace_back(counter.part, "RAPL").attach(counter);
    }
    poller_ = start_thread([state = state_](const std::stop_token& stop) { state->poll(stop); });
  } catch (const std::runtime_error& error) {
    state_->tallies.clear();  // unpolled, they could wrap unseen
    state_->tallies.emplace_back("cpu", "RAPL").fail(error);
  }
}

void EnergyMeter::watch(const Gpu& gpu) {
  if (gpu.is_processor) return;
  const std::scoped_lock lock(state_->mutex);
  const auto is_same = [&](const Gpu& other) { return is_same_card(gpu, other); };
  if (std::ranges::any_of(state_->cards, is_same)) return;
  state_->cards.push_back(gpu);
  Tally& tally = state_->tallies.emplace_back(gpu.name(), "NVML");
  try {
    start_thread([state = state_, &tally, gpu] { state->start_card(tally, gpu); }).detach();
  } catch (const RunError& error) {
    return tally.fail(error);
  }
  ++state_->cards_starting;
  ++counters_starting;
}

void EnergyMeter::restart() {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [&] { return state_->cards_starting == 0; });
  for (Tally& tally : state_->tallies) tally.restart();
}

Energy EnergyMeter::read() const {
  const std::scoped_lock lock(state_->mutex);
  Energy energy;
  for (Tally& tally : state_->tallies) {
    tally.update();
    energy.parts.push_back(tally.reading());
  }
  return energy;
}

bool energy_counters_are_starting() { return counters_starting > 0; }

}  // namespace ringsum
