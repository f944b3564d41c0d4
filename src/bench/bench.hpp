// Measures how fast this machine integrates some frames, stage by stage, and what limits it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/image.hpp"
#include "energy/meter.hpp"
#include "ringsum/observer.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

struct BenchOptions {
  std::string workload;           // of the synthetic stack that stands in for absent inputs
  double seconds = 5;             // of measuring, for each device
  std::filesystem::path scratch;  // empty for the system's temporary folder
};

struct Rate {
  std::string device;  // as --device takes it
  // "whole" is from file to file. The others are parts of that, alone: "read", "read_decode" and
  // "storage" on the CPU; "feed", "bus" and "kernel" on a GPU; "write" on both.
  std::string stage;
  int threads = 0;
  double frames_per_second = 0;
  std::string kernel{};
  std::optional<Energy> energy{};
  int64_t energy_frames = 0;  // those that `energy` went into
};

// For one frame on one CPU thread.
struct StageSeconds {
  std::optional<double> read;  // unless it cannot be told from decoding, which then includes it
  double decode = 0;
  double integrate = 0;
  double write = 0;
};

struct Limit {
  std::string device;
  std::string stage;
  std::string words;
};

struct Omission {
  std::string what;
  std::string reason;
};

struct BenchResult {
  std::string input;
  int64_t frames = 0;  // the distinct ones that were gone through, again and again
  Shape shape;
  double bytes_per_frame = 0;  // as stored
  double setup_seconds = 0;
  std::vector<Rate> rates;  // for each device and stage, by rising thread count
  std::vector<Omission> omissions;

  // At the largest thread count; null if that stage was not measured.
  const Rate* widest(const std::string& device, const std::string& stage) const;
  std::optional<StageSeconds> stage_seconds() const;
  // Needs a "whole" rate.
  Limit limit() const;
};

// `options.output` is ignored. Throws InputError or RunError, the latter also when stopped.
BenchResult run_benchmark(Options options, const BenchOptions& bench, const Observer& observer);

}  // namespace ringsum
