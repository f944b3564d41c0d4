// From the measured rates to the stage that limits the machine.
#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "bench/bench.hpp"

namespace ringsum {
namespace {

// A rate this near to a ceiling is held by it.
constexpr double near_ceiling = 0.85;

struct Bottleneck {
  const char* stage;
  std::string words;
};

const Rate* narrowest(const BenchResult& result, const std::string& stage) {
  const auto found = std::ranges::find_if(
      result.rates, [&](const Rate& rate) { return rate.device == "cpu" && rate.stage == stage; });
  return found == result.rates.end() ? nullptr : &*found;
}

double ceiling(const BenchResult& result, const std::string& device, const std::string& stage) {
  const Rate* rate = result.widest(device, stage);
  return rate != nullptr ? rate->frames_per_second : std::numeric_limits<double>::infinity();
}

Bottleneck of_writing(double rate) {
  return {"write",
          fmt::format("Writing the results is the limit: alone it reaches {:.0f} frames/s. "
                      "Faster storage for the output, or fewer bins, would help.",
                      rate)};
}

Bottleneck of_cpu(const BenchResult& result, const Rate& whole, const StageSeconds& seconds) {
  const double write = ceiling(result, "cpu", "write");
  if (write < 2 * whole.frames_per_second) return of_writing(write);
  const double read = ceiling(result, "cpu", "read");
  const double read_seconds = seconds.read.value_or(0);
  if (whole.frames_per_second > near_ceiling * read ||
      read_seconds > std::max(seconds.decode, seconds.integrate)) {
    return {"read", fmt::format("Getting the frames out of the page cache is the limit: alone it "
                                "reaches {:.0f} frames/s.",
                                read)};
  }
  const bool is_decoding = seconds.decode > seconds.integrate;
  const double share = std::max(seconds.decode, seconds.integrate) /
                       (read_seconds + seconds.decode + seconds.integrate + seconds.write);
  const double gain = whole.frames_per_second / narrowest(result, "whole")->frames_per_second;
  return {is_decoding ? "decode" : "integrate",
          fmt::format("{} is the limit: it takes {:.0f} % of a thread's time. {}",
                      is_decoding ? "Decoding" : "Integrating", 100 * share,
                      gain > 0.7 * whole.threads
                          ? "More cores would help."
                          : fmt::format("{} threads give only {:.1f} times the rate of one: they "
                                        "share cores, caches or memory, or the machine is busy.",
                                        whole.threads, gain))};
}

Bottleneck of_gpu(const BenchResult& result, const std::string& device) {
  const double feed = ceiling(result, device, "feed");
  const double bus = ceiling(result, device, "bus");
  const double kernel = ceiling(result, device, "kernel");
  const double write = ceiling(result, device, "write");
  if (write < std::min(feed, kernel)) return of_writing(write);
  if (kernel < feed) {
    return {"kernel", fmt::format("The kernels of {} are the limit: with the frames already on the "
                                  "card they reach {:.0f} frames/s. Another GPU would help.",
                                  device, kernel)};
  }
  if (feed > near_ceiling * bus) {
    return {"bus", fmt::format("The bus to {} is the limit: it carries {:.0f} frames/s. Another "
                               "GPU, or spare cores, would help.",
                               device, bus)};
  }
  return {"feed", fmt::format("Feeding {} is the limit: the host delivers {:.0f} frames/s, and the "
                              "bus could carry {:.0f}. More cores would help.",
                              device, feed, bus)};
}

std::string describe_rate(const Rate& rate) {
  return fmt::format("{:.0f} frames/s on {} with {} thread{}", rate.frames_per_second, rate.device,
                     rate.threads, rate.threads == 1 ? "" : "s");
}

}  // namespace

const Rate* BenchResult::widest(const std::string& device, const std::string& stage) const {
  const auto found = std::find_if(rates.rbegin(), rates.rend(), [&](const Rate& rate) {
    return rate.device == device && rate.stage == stage;
  });
  return found == rates.rend() ? nullptr : &*found;
}

// Decoding and integrating are fused, so each stage is what it adds to those before it.
std::optional<StageSeconds> BenchResult::stage_seconds() const {
  if (narrowest(*this, "whole") == nullptr) return std::nullopt;
  const auto seconds = [&](const char* stage) {
    return 1 / narrowest(*this, stage)->frames_per_second;
  };
  StageSeconds stages;
  if (narrowest(*this, "read") != nullptr) stages.read = seconds("read");
  stages.decode = std::max(0.0, seconds("read_decode") - stages.read.value_or(0));
  stages.write = seconds("write");
  stages.integrate = std::max(0.0, seconds("whole") - seconds("read_decode") - stages.write);
  return stages;
}

Limit BenchResult::limit() const {
  const auto fastest = [&](bool alone) -> const Rate& {
    return *std::ranges::max_element(rates, {}, [&](const Rate& rate) {
      const bool counts =
          rate.stage == "whole" && (!alone || rate.device.find(',') == std::string::npos);
      return counts ? rate.frames_per_second : 0;
    });
  };
  const Rate& best = fastest(false);
  const std::string& device = fastest(true).device;
  const Bottleneck bottleneck =
      device == "cpu" ? of_cpu(*this, *widest("cpu", "whole"), stage_seconds().value())
                      : of_gpu(*this, device);
  const std::string from_memory =
      fmt::format("Files in memory go at up to {}. {}", describe_rate(best), bottleneck.words);
  const double storage = ceiling(*this, "cpu", "storage");
  if (storage >= best.frames_per_second) return {device, bottleneck.stage, from_memory};
  return {device, "storage",
          fmt::format("Storage is the limit for files that are not in memory: it gives {:.0f} "
                      "frames/s ({:.2f} GB/s).\n{}",
                      storage, storage * bytes_per_frame / 1e9, from_memory)};
}

}  // namespace ringsum
