// From the words of --device to the GPUs that they mean.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/devices.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

struct GpuName {
  GpuApi api = GpuApi::cuda;
  std::optional<int> index;  // none for all of that API
};

struct DeviceList {
  bool is_automatic = false;
  bool has_cpu = false;
  std::vector<GpuName> gpus;
  std::string reason;  // unless automatic

  bool needs(GpuApi api) const;
};

// Throws InputError.
DeviceList read_device_list(const Options& options);

// Why `auto` leaves a device of either list alone; empty if it does not.
std::string why_passed_over(const Gpu& gpu, const GpuList& cuda, const GpuList& opencl);

// Every card once, through CUDA if it can be.
std::vector<Gpu> automatic_gpus(const GpuList& cuda, const GpuList& opencl);

// A GPU that is named twice comes twice. Throws InputError for one that is absent.
std::vector<Gpu> named_gpus(const std::vector<GpuName>& names, const GpuList& cuda,
                            const GpuList& opencl);

// Looks for those of the list, or for those that `auto` takes. Throws InputError.
std::vector<Gpu> find_listed_gpus(const DeviceList& list);

std::string why_no_gpu(const GpuList& cuda, const GpuList& opencl);

}  // namespace ringsum
