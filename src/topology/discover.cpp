// Asks hwloc and the system what the machine is like.
#include <unistd.h>

#include <charconv>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <tuple>

#include "common/cores.hpp"
#include "topology/topology.hpp"

#ifdef RINGSUM_HAS_HWLOC
#include <hwloc.h>
#endif

namespace ringsum {
namespace {

Topology flat_topology(const char* origin) {
  Topology topology;
  topology.origin = origin;
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    topology.cores.push_back({0, 0, {cpu}});
  }
  return topology;
}

}  // namespace

#ifdef RINGSUM_HAS_HWLOC
Topology find_topology() {
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) return flat_topology("unknown, as hwloc failed");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(machine,
                                                                          hwloc_topology_destroy);
  // It would run on every CPU in turn, other people's included.
  hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (hwloc_topology_load(machine) != 0) return flat_topology("unknown, as hwloc failed");

  Topology topology;
  topology.is_this_machine = hwloc_topology_is_thissystem(machine) != 0;
  topology.origin = topology.is_this_machine ? "hwloc" : "hwloc, describing another machine";
  hwloc_obj_t last_core = nullptr;
  for (hwloc_obj_t cpu = hwloc_get_obj_by_type(machine, HWLOC_OBJ_PU, 0); cpu != nullptr;
       cpu = cpu->next_cousin) {
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_CORE, cpu);
    if (core == nullptr || core != last_core) {
      hwloc_obj_t socket = hwloc_get_ancestor_obj_by_type(machine, HWLOC_OBJ_PACKAGE, cpu);
      topology.cores.push_back({socket == nullptr ? 0 : static_cast<int>(socket->logical_index),
                                std::max(0, hwloc_bitmap_first(cpu->nodeset)),
                                {}});
    }
    topology.cores.back().cpus.push_back(static_cast<int>(cpu->os_index));
    last_core = core;
  }
  return topology;
}
#else
Topology find_topology() {
  std::map<std::tuple<int, int, int>, Cpus> cores;  // by socket, node and first hardware thread
  for (int cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu) {
    const std::filesystem::path folder = "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
    int socket = 0, node = 0, first = 0;
    if (!(std::ifstream(folder / "topology/physical_package_id") >> socket) ||
        !(std::ifstream(folder / "topology/thread_siblings_list") >> first)) {
      continue;  // offline
    }
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      const std::string name = entry.path().filename();
      if (name.starts_with("node")) std::from_chars(&name[4], &name[name.size()], node);
    }
    cores[{socket, node, first}].push_back(cpu);
  }
  if (cores.empty()) return flat_topology("unknown, as /sys does not say");
  Topology topology;
  topology.origin = "/sys";
  for (const auto& [place, cpus] : cores) {
    topology.cores.push_back({std::get<0>(place), std::get<1>(place), cpus});
  }
  return topology;
}
#endif

Topology find_allowed_topology() {
  const Topology topology = find_topology();
  return topology.is_this_machine ? topology.restricted_to(allowed_cpus()) : topology;
}

// hwloc reads the same file, but only after a walk over every device, which is slow.
std::optional<int> numa_node_of(const std::string& pci_address) {
  int node = -1;
  if (pci_address.empty() ||
      !(std::ifstream("/sys/bus/pci/devices/" + pci_address + "/numa_node") >> node) || node < 0) {
    return std::nullopt;
  }
  return node;
}

}  // namespace ringsum
