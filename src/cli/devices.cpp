// The `devices` command: the processor, its kernels and the GPUs.
#include "engine/devices.hpp"

#include <fmt/core.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/commands.hpp"
#include "common/cores.hpp"

namespace ringsum {
namespace {

std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown model";
}

void print_json(const GpuList& found) {
  using Json = nlohmann::ordered_json;
  Json kernels = Json::array();
  for (const CpuKernel& kernel : cpu_kernels()) {
    kernels.push_back({{"name", kernel.name}, {"usable", kernel.runs_here}});
  }
  Json gpus = Json::array();
  for (const Gpu& gpu : found.gpus) {
    gpus.push_back({{"name", fmt::format("cuda:{}", gpu.index)},
                    {"model", gpu.model},
                    {"memory_bytes", gpu.memory_bytes}});
  }
  const Json all = {{"cpu",
                     {{"model", cpu_model()},
                      {"cores", std::thread::hardware_concurrency()},
                      {"cores_allowed", allowed_cores()},
                      {"kernels", kernels}}},
                    {"gpus", gpus},
                    {"why_no_gpu", found.gpus.empty() ? Json(found.why_none) : Json()}};
  fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_text(const GpuList& found) {
  fmt::print("cpu     {}; {} allowed\n", cpu_model(), counted(allowed_cores(), "core"));
  bool is_best = true;
  for (const CpuKernel& kernel : cpu_kernels()) {
    const char* state = is_best ? "usable, the default" : "usable";
    fmt::print("        kernel {:<10} {}\n", kernel.name,
               kernel.runs_here ? state : "not for this processor");
    is_best = is_best && !kernel.runs_here;
  }
  for (const Gpu& gpu : found.gpus) {
    fmt::print("cuda:{:<2} {}; {} MiB\n", gpu.index, gpu.model, gpu.memory_bytes >> 20);
  }
  if (found.gpus.empty()) fmt::print("no GPU: {}\n", found.why_none);
}

}  // namespace

int run_devices(bool json) {
  const GpuList found = find_gpus(GpuApi::cuda);
  json ? print_json(found) : print_text(found);
  return exit_ok;
}

}  // namespace ringsum
