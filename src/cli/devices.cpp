// The `devices` command: the processor, its layout and kernels, and the GPUs.
#include <fmt/format.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/commands.hpp"
#include "common/cores.hpp"
#include "schedule/device_list.hpp"
#include "topology/topology.hpp"

namespace ringsum {
namespace {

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

std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown model";
}

void print_json(const Machine& machine) {
  using Json = nlohmann::ordered_json;
  const auto or_null = [](std::optional<int> value) { return value ? Json(*value) : Json(); };
  Json kernels = Json::array();
  for (const CpuKernel& kernel : cpu_kernels()) {
    kernels.push_back({{"name", kernel.name}, {"usable", kernel.runs_here}});
  }
  Json nodes = Json::array();
  for (const NumaNode& node : machine.topology.nodes()) {
    nodes.push_back({{"index", node.index}, {"cores", node.cores}, {"cpus", node.cpus}});
  }
  Json gpus = Json::array();
  for (const Gpu& gpu : machine.gpus()) {
    gpus.push_back({{"name", gpu.name()},
                    {"model", gpu.model},
                    {"memory_bytes", gpu.memory_bytes},
                    {"pci_address", gpu.pci_address.empty() ? Json() : Json(gpu.pci_address)},
                    {"uuid", gpu.uuid.empty() ? Json() : Json(gpu.uuid)},
                    {"numa_node", or_null(numa_node_of(gpu.pci_address))},
                    {"is_processor", gpu.is_processor},
                    {"usable", gpu.why_unusable.empty()},
                    {"automatic", machine.why_not_automatic(gpu).empty()}});
  }
  const bool has_gpu = !automatic_gpus(machine.cuda, machine.opencl).empty();
  const Json all = {
      {"cpu",
       {{"model", cpu_model()},
        {"cores", std::thread::hardware_concurrency()},
        {"cores_allowed", allowed_cores()},
        {"cgroup_quota", or_null(machine.quota)},
        {"slurm_cores", or_null(machine.slurm)},
        {"kernels", kernels}}},
      {"topology",
       {{"origin", machine.topology.origin},
        {"sockets", machine.topology.sockets()},
        {"cores", machine.topology.cores.size()},
        {"cpus", machine.topology.cpus().size()},
        {"numa_nodes", nodes}}},
      {"gpus", gpus},
      {"why_no_gpu", has_gpu ? Json() : Json(why_no_gpu(machine.cuda, machine.opencl))}};
  fmt::print("{}\n", all.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_cpu(const Machine& machine) {
  const Topology& topology = machine.topology;
  fmt::print("cpu       {}; {} allowed\n", cpu_model(), counted(allowed_cores(), "core"));
  if (machine.quota)
    fmt::print("          the cgroup's quota is {}\n", counted(*machine.quota, "core"));
  if (machine.slurm) fmt::print("          Slurm gives {}\n", counted(*machine.slurm, "core"));
  fmt::print("          {}, {}, {} (layout: {})\n", counted(topology.sockets(), "socket"),
             counted(std::ssize(topology.cores), "core"),
             counted(std::ssize(topology.cpus()), "hardware thread"), topology.origin);
  for (const NumaNode& node : topology.nodes()) {
    fmt::print("          NUMA node {}: {}, CPUs {}\n", node.index, counted(node.cores, "core"),
               format_cpus(node.cpus));
  }
  bool is_best = true;
  for (const CpuKernel& kernel : cpu_kernels()) {
    const char* state = is_best ? "usable, the default" : "usable";
    fmt::print("          kernel {:<10} {}\n", kernel.name,
               kernel.runs_here ? state : "not for this processor");
    is_best = is_best && !kernel.runs_here;
  }
}

void print_gpus(const Machine& machine) {
  for (const Gpu& gpu : machine.gpus()) {
    fmt::print("{:<9} {}; {} MiB", gpu.name(), gpu.model, gpu.memory_bytes >> 20);
    if (!gpu.pci_address.empty()) fmt::print("; PCI {}", gpu.pci_address);
    if (const auto node = numa_node_of(gpu.pci_address)) fmt::print("; NUMA node {}", *node);
    if (!gpu.uuid.empty()) fmt::print("; UUID {}", gpu.uuid);
    const std::string why_not = machine.why_not_automatic(gpu);
    fmt::print("{}\n", why_not.empty() ? "" : "\n          auto leaves it out: " + why_not);
  }
  if (machine.cuda.gpus.empty()) fmt::print("no GPU through CUDA: {}\n", machine.cuda.why_none);
  if (machine.opencl.gpus.empty())
    fmt::print("no GPU through OpenCL: {}\n", machine.opencl.why_none);
}

}  // namespace

int run_devices(bool json) {
  const Machine machine;
  if (json) {
    print_json(machine);
  } else {
    print_cpu(machine);
    print_gpus(machine);
  }
  return exit_ok;
}

}  // namespace ringsum
