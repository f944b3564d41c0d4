// The `bench` command: the measured rates as tables, or as JSON.
#include "bench/bench.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/commands.hpp"
#include "cli/report.hpp"

namespace ringsum {
namespace {

// A rate in whole frames a second, unless it is tiny.
std::string rate_text(double rate) { return fmt::format("{:.{}f}", rate, rate < 10 ? 2 : 0); }

void print_stages(const StageSeconds& seconds) {
  const double total =
      seconds.read.value_or(0) + seconds.decode + seconds.integrate + seconds.write;
  const auto print = [&](const char* stage, double time) {
    fmt::print("{:<22}{:>9.3f}{:>6.0f} %\n", stage, 1e3 * time, 100 * time / total);
  };
  fmt::print("\n{:<22}{:>9}{:>8}\n", "one CPU thread", "ms/frame", "share");
  if (seconds.read) print("read", *seconds.read);
  print(seconds.read ? "decode" : "read and decode", seconds.decode);
  print("integrate", seconds.integrate);
  print("write", seconds.write);
}

std::string row_title(const Rate& rate) {
  if (rate.stage == "whole") return fmt::format("{} ({}), file to file", rate.device, rate.kernel);
  if (rate.stage == "read_decode") return "  read and decode alone";
  return fmt::format("  {} alone", rate.stage == "kernel" ? "kernels" : rate.stage);
}

void print_rates(const BenchResult& result) {
  std::set<int> counts;
  std::vector<const Rate*> rows;
  size_t width = 0;
  for (const Rate& rate : result.rates) {
    if (rate.stage == "storage") continue;
    counts.insert(rate.threads);
    if (&rate == result.widest(rate.device, rate.stage)) rows.push_back(&rate);
    width = std::max(width, row_title(rate).size());
  }
  fmt::print("\n{:<{}}", "frames/s with threads", width);
  for (const int count : counts) fmt::print(" {:>8}", count);
  fmt::print(" {:>8}\n", "GB/s");
  for (const Rate* row : rows) {
    fmt::print("{:<{}}", row_title(*row), width);
    for (const int count : counts) {
      const auto cell = std::ranges::find_if(result.rates, [&](const Rate& rate) {
        return rate.device == row->device && rate.stage == row->stage && rate.threads == count;
      });
      fmt::print(" {:>8}", cell == result.rates.end() ? "" : rate_text(cell->frames_per_second));
    }
    const double gigabytes = row->frames_per_second * result.bytes_per_frame / 1e9;
    fmt::print("{}\n", row->stage == "write" ? "" : fmt::format(" {:>8.2f}", gigabytes));
  }
  if (const Rate* storage = result.widest("cpu", "storage")) {
    fmt::print("\nstorage, read cold: {} frames/s, {:.2f} GB/s\n",
               rate_text(storage->frames_per_second),
               storage->frames_per_second * result.bytes_per_frame / 1e9);
  }
}

void print_energy(const BenchResult& result) {
  std::set<std::string> told;
  std::string omitted;
  for (const Rate& rate : result.rates) {
    if (!rate.energy) continue;
    for (const EnergyPart& part : rate.energy->parts) {
      if (part.not_measured.empty()) {
        fmt::print("energy on {}: {:.3g} J/frame in {} ({})\n", rate.device,
                   part.joules / static_cast<double>(rate.energy_frames), part.part, part.source);
      } else if (told.insert(part.part + part.not_measured).second) {
        omitted += fmt::format("not measured: energy of {}: {}\n", part.part, part.not_measured);
      }
    }
  }
  fmt::print("{}", omitted);
}

void print_bench(const BenchResult& result) {
  fmt::print("{}: {} of {}, {:.3g} MB each; set-up {:.2f} s\n", result.input,
             counted(result.frames, "frame"), to_string(result.shape), result.bytes_per_frame / 1e6,
             result.setup_seconds);
  if (const std::optional<StageSeconds> seconds = result.stage_seconds()) print_stages(*seconds);
  print_rates(result);
  fmt::print("\n");
  print_energy(result);
  for (const Omission& omission : result.omissions) {
    fmt::print("not measured: {}: {}\n", omission.what, omission.reason);
  }
  fmt::print("\n{}\n", result.limit().words);
}

}  // namespace

int run_bench(const Options& options, const BenchOptions& bench, bool json, Console& console) {
  if (!options.report.empty()) check_report(options.report);
  const BenchResult result = run_benchmark(options, bench, console_observer(console));
  json ? fmt::print("{}\n", bench_report(result)) : print_bench(result);
  if (!options.report.empty()) save_report(options.report, bench_report(result));
  return exit_ok;
}

}  // namespace ringsum
