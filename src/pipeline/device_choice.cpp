#include "pipeline/device_choice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "common/error.hpp"
#include "common/parallel.hpp"
#include "engine/devices.hpp"

namespace ringsum {
namespace {

// Rough figures, which only have to tell a tiny job from the rest. Cores seldom add up in full, so
// the bar is below the second that CUDA takes to start, some of which passes during set-up.
constexpr double pixels_per_core_second = 1.5e9;
constexpr double tiny_job_seconds = 0.5;

// Beside a plain 1D pattern.
double cost_per_pixel(const Options& options) {
  if (options.percentile) return 20;
  if (options.sigma_clip || options.sum > 1 || options.errors == ErrorModel::azimuthal) return 8;
  return options.azimuthal_bins > 0 ? 3 : 1;
}

// `wanted` is empty for all of them.
DeviceChoice::StartedGpus start_gpus(std::vector<int> wanted) {
  const GpuList found = find_gpus(GpuApi::cuda);
  DeviceChoice::StartedGpus started;
  started.why_none = found.why_none;
  if (found.gpus.empty()) return started;
  if (wanted.empty()) {
    for (const Gpu& gpu : found.gpus) wanted.push_back(gpu.index);
  }
  std::vector<std::string> faults(wanted.size());
  parallel_for(std::ssize(wanted), static_cast<int>(wanted.size()), [&](int64_t at, int) {
    try {
      if (std::ranges::count(found.gpus, wanted[at], &Gpu::index) == 0) {
        throw DeviceError("there is no such GPU; `ringsum devices` lists them");
      }
      start_gpu(found.gpus[wanted[at]]);
    } catch (const DeviceError& error) {
      faults[at] = fmt::format("cuda:{} cannot be used: {}", wanted[at], error.what());
    }
  });
  for (size_t at = 0; at < wanted.size(); ++at) {
    faults[at].empty() ? started.indices.push_back(wanted[at])
                       : started.faults.push_back(faults[at]);
  }
  return started;
}

int gpu_index(std::string_view name) {
  constexpr std::string_view prefix = "cuda:";
  int index = -1;
  if (name.starts_with(prefix)) {
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + prefix.size(), end, index).ptr != end) index = -1;
  }
  if (index >= 0) return index;
  if (name.starts_with("opencl")) throw InputError("this version has no OpenCL engine");
  throw InputError(fmt::format(
      "--device takes auto, or a list of cpu, cuda and cuda:N; '{}' does not belong", name));
}

// Beside a GPU the kernel is not opened until the GPU fails, which is too late to refuse it.
void check_kernel(const std::string& name) {
  std::string usable;
  for (const CpuKernel& kernel : cpu_kernels()) {
    if (!kernel.runs_here) continue;
    if (kernel.name == name) return;
    usable += usable.empty() ? kernel.name : ", " + kernel.name;
  }
  throw InputError(fmt::format("--kernel {} is not among those that run here: {}", name, usable));
}

}  // namespace

DeviceChoice::DeviceChoice(const Options& options, int threads)
    : options_(options), threads_(threads) {
  if (!options.kernel.empty()) check_kernel(options.kernel);
  if (!options.devices.empty() && options.devices != std::vector<std::string>{"auto"}) {
    read_list(options.devices);
    reason_ = "asked for with --device";
  } else if (!options.kernel.empty()) {
    use_cpu_ = true;
    reason_ = "asked for with --kernel";
  } else {
    automatic_ = true;
  }
  if (all_gpus_) gpus_.clear();
  if (all_gpus_ || !gpus_.empty()) starting_ = std::async(std::launch::async, start_gpus, gpus_);
}

void DeviceChoice::read_list(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (name == "cpu") {
      use_cpu_ = true;
    } else if (name == "cuda") {
      all_gpus_ = true;
    } else if (const int index = gpu_index(name); std::ranges::count(gpus_, index) == 0) {
      gpus_.push_back(index);
    }
  }
}

void DeviceChoice::weigh_job(const Grouping& grouping, Shape frame) {
  if (!automatic_) return;
  const double pixels = static_cast<double>(grouping.frames) * static_cast<double>(frame.pixels());
  const auto workers = static_cast<double>(std::min<int64_t>(threads_, grouping.rows()));
  if (pixels * cost_per_pixel(options_) / pixels_per_core_second / workers < tiny_job_seconds) {
    reason_ = "too short a job to start a GPU for";
  } else {
    reason_ = "the job is long enough to repay starting CUDA";
    starting_ = std::async(std::launch::async, start_gpus, std::vector<int>());
  }
}

Crew DeviceChoice::open(const std::shared_ptr<const Plan>& plan, const Notify& warn) {
  Crew crew;
  crew.threads = threads_;
  const auto open_cpu = [plan, kernel = options_.kernel, threads = threads_] {
    return open_cpu_engine(plan, kernel, threads);
  };
  if (use_cpu_) crew.engines.push_back(open_cpu());
  if (starting_.valid()) open_gpus(plan, crew, warn);
  if (crew.engines.empty()) crew.engines.push_back(open_cpu());
  if (crew.engines.front()->device() != "cpu") crew.open_spare = open_cpu;
  return crew;
}

void DeviceChoice::open_gpus(const std::shared_ptr<const Plan>& plan, Crew& crew,
                             const Notify& warn) {
  StartedGpus started = starting_.get();
  if (started.indices.empty() && started.faults.empty()) {
    reason_ = "no GPU: " + started.why_none;
    if (!automatic_) throw InputError("--device asks for CUDA, but there is " + reason_);
    return;
  }
  for (const int index : started.indices) {
    try {
      crew.engines.push_back(open_gpu_engine(plan, find_gpus(GpuApi::cuda).gpus[index], threads_));
    } catch (const std::runtime_error& error) {
      started.faults.push_back(fmt::format("cuda:{} cannot be used: {}", index, error.what()));
    }
  }
  for (const std::string& fault : started.faults) {
    if (!automatic_) throw InputError(fault);
    warn(fault);
    if (crew.engines.empty()) reason_ = fault;
  }
}

}  // namespace ringsum
