// The energy that the hardware uses over a stretch of time. Nothing is estimated.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace ringsum {

struct Gpu;

struct EnergyPart {
  std::string part;    // "package-0", "cuda:0"
  std::string source;  // "RAPL" or "NVML"
  double joules = 0;
  double seconds = 0;
  std::string not_measured{};  // the reason; empty if the figures hold
};

struct Energy {
  std::vector<EnergyPart> parts;
  // Of the parts that were measured, if any was.
  std::optional<double> joules() const;
};

struct EnergySources {
  std::filesystem::path sysfs = "/sys";
  std::string nvml = "libnvidia-ml.so.1";
  // A RAPL counter can wrap every few minutes, and must be read between one wrap and the next.
  std::chrono::milliseconds poll_interval{10'000};
};

// Every method is thread-safe, and none throws for lack of a counter.
class EnergyMeter {
 public:
  // Starts to count the processors' energy.
  explicit EnergyMeter(EnergySources sources = {});

  // Counts this card's too, once however many names it has. NVML starts in the background.
  void watch(const Gpu& gpu);
  // Waits for NVML, then counts from now.
  void restart();
  // Never waits for NVML to start.
  Energy read() const;

 private:
  struct State;
  std::shared_ptr<State> state_;  // shared with the threads that start NVML, which may outlive this
  std::jthread poller_;
};

// A library must not be unloaded while it starts, so while this holds, leave only through _Exit.
bool energy_counters_are_starting();

}  // namespace ringsum
