// The `devices` command: the processor, its layout and kernels, and the GPUs.
#include <fmt/format.h>

#include "cli/commands.hpp"
#include "run/machine.hpp"

namespace ringsum {
namespace {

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
  if (json) {
    fmt::print("{}\n", devices_report());
  } else {
    const Machine machine;
    print_cpu(machine);
    print_gpus(machine);
  }
  return exit_ok;
}

}  // namespace ringsum
