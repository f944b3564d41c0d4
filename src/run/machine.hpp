// What there is to run on: the processor, its layout and kernels, and the GPUs.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/cores.hpp"
#include "schedule/device_list.hpp"
#include "topology/topology.hpp"

namespace ringsum {

std::string cpu_model();

// Making one starts the GPUs' drivers.
struct Machine {
  Topology topology = find_allowed_topology();
  std::optional<int> quota = quota_cores("/");
  std::optional<int> slurm = slurm_cores();
  GpuList cuda = find_gpus(GpuApi::cuda);
  GpuList opencl = find_gpus(GpuApi::opencl);

  std::vector<Gpu> gpus() const {
    std::vector<Gpu> all = cuda.gpus;
    all.insert(all.end(), opencl.gpus.begin(), opencl.gpus.end());
    return all;
  }

  std::string why_not_automatic(const Gpu& gpu) const { return why_passed_over(gpu, cuda, opencl); }
};

// The JSON of `ringsum devices --json`.
std::string devices_report();

}  // namespace ringsum
