#include "run/machine.hpp"

#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

namespace ringsum {

std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "unknown model";
}

std::string devices_report() {
  const Machine machine;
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
  return all.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ringsum
