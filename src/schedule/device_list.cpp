#include "schedule/device_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

GpuName read_gpu_name(std::string_view name) {
  const std::string_view api = name.substr(0, name.find(':'));
  GpuName gpu = {api == "cuda" ? GpuApi::cuda : GpuApi::opencl, {}};
  if (api == "cuda" || api == "opencl") {
    if (api == name) return gpu;
    int index = -1;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + api.size() + 1, end, index).ptr == end && index >= 0) {
      gpu.index = index;
      return gpu;
    }
  }
  throw InputError(fmt::format(
      "--device takes auto, or a list of cpu, cuda, cuda:N, opencl and opencl:N; '{}' does not "
      "belong",
      name));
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

void add_once(const Gpu& gpu, std::vector<Gpu>& chosen) {
  const auto is_same = [&](const Gpu& other) { return is_same_card(gpu, other); };
  if (std::ranges::none_of(chosen, is_same)) chosen.push_back(gpu);
}

bool is_usable_card(const Gpu& gpu) { return !gpu.is_processor && gpu.why_unusable.empty(); }

// What `cuda` or `opencl` adds. The CPU's own OpenCL counts only where there is no other. So does a
// card that CUDA cannot run, which then says why when it is started.
void add_all(const std::vector<Gpu>& found, std::vector<Gpu>& chosen) {
  const bool has_card = std::ranges::any_of(found, is_usable_card);
  for (const Gpu& gpu : found) {
    if (!has_card || is_usable_card(gpu)) add_once(gpu, chosen);
  }
}

}  // namespace

bool DeviceList::needs(GpuApi api) const {
  return is_automatic || std::ranges::count(gpus, api, &GpuName::api) > 0;
}

DeviceList read_device_list(const Options& options) {
  if (!options.kernel.empty()) check_kernel(options.kernel);
  DeviceList list;
  if (options.devices.empty() || options.devices == std::vector<std::string>{"auto"}) {
    list.has_cpu = true;
    list.is_automatic = options.kernel.empty();
    if (!list.is_automatic) list.reason = "asked for with --kernel";
    return list;
  }
  list.reason = "asked for with --device";
  for (const std::string& name : options.devices) {
    if (name == "cpu") {
      list.has_cpu = true;
    } else {
      list.gpus.push_back(read_gpu_name(name));
    }
  }
  return list;
}

std::string why_passed_over(const Gpu& gpu, const GpuList& cuda, const GpuList& opencl) {
  if (gpu.is_processor) return "it runs on the CPU's cores";
  if (!gpu.why_unusable.empty()) return gpu.why_unusable;
  for (const Gpu& chosen : automatic_gpus(cuda, opencl)) {
    if (chosen.name() == gpu.name()) break;
    if (is_same_card(gpu, chosen)) return "it is the same card as " + chosen.name();
  }
  return "";
}

std::vector<Gpu> automatic_gpus(const GpuList& cuda, const GpuList& opencl) {
  std::vector<Gpu> chosen;
  for (const GpuList* found : {&cuda, &opencl}) {
    for (const Gpu& gpu : found->gpus) {
      if (is_usable_card(gpu)) add_once(gpu, chosen);
    }
  }
  return chosen;
}

std::vector<Gpu> named_gpus(const std::vector<GpuName>& names, const GpuList& cuda,
                            const GpuList& opencl) {
  std::vector<Gpu> chosen;
  for (const GpuName& name : names) {
    const GpuList& found = name.api == GpuApi::cuda ? cuda : opencl;
    if (found.gpus.empty()) {
      throw InputError(fmt::format("--device asks for {}, but there is no GPU: {}",
                                   name.api == GpuApi::cuda ? "CUDA" : "OpenCL", found.why_none));
    }
    if (!name.index) continue;
    const auto gpu = std::ranges::find(found.gpus, *name.index, &Gpu::index);
    if (gpu == found.gpus.end()) {
      Gpu absent;
      absent.api = name.api;
      absent.index = *name.index;
      throw InputError(absent.name() +
                       " cannot be used: there is no such GPU; `ringsum devices` lists them");
    }
    chosen.push_back(*gpu);
  }
  for (const GpuApi api : {GpuApi::cuda, GpuApi::opencl}) {
    const auto means_all = [&](const GpuName& name) { return name.api == api && !name.index; };
    if (std::ranges::any_of(names, means_all)) {
      add_all((api == GpuApi::cuda ? cuda : opencl).gpus, chosen);
    }
  }
  return chosen;
}

std::vector<Gpu> find_listed_gpus(const DeviceList& list) {
  const auto find = [&](GpuApi api) { return list.needs(api) ? find_gpus(api) : GpuList(); };
  const GpuList cuda = find(GpuApi::cuda);
  const GpuList opencl = find(GpuApi::opencl);
  return list.is_automatic ? automatic_gpus(cuda, opencl) : named_gpus(list.gpus, cuda, opencl);
}

std::string why_no_gpu(const GpuList& cuda, const GpuList& opencl) {
  return fmt::format(
      "{}, and {}",
      cuda.gpus.empty() ? cuda.why_none : "CUDA has no code for " + cuda.gpus[0].model,
      opencl.gpus.empty() ? opencl.why_none : "OpenCL has only the CPU");
}

}  // namespace ringsum
