// Where the allowed CPUs lie in the machine, and how to share them among threads and processes.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace ringsum {

// Hardware threads as the system numbers them, in ascending order.
using Cpus = std::vector<int>;

struct Core {
  int socket = 0;
  int node = 0;  // NUMA
  Cpus cpus;
};

struct NumaNode {
  int index = 0;
  int cores = 0;
  Cpus cpus;
};

struct Topology {
  std::vector<Core> cores;  // neighbours side by side
  std::string origin;       // what found them
  bool is_this_machine = true;

  std::vector<NumaNode> nodes() const;
  int sockets() const;
  Cpus cpus() const;
  Topology restricted_to(const Cpus& allowed) const;
};

// Every core of the process's cgroup, or those that HWLOC_SYNTHETIC or HWLOC_XMLFILE describe.
// Without hwloc, every core that /sys lists.
Topology find_topology();
// The part of that which the affinity mask allows.
Topology find_allowed_topology();

// The node that a PCI device, "0000:3b:00.0", is attached to, if the system says.
std::optional<int> numa_node_of(const std::string& pci_address);

// For each thread a place in nodes(), in proportion to the nodes' CPUs. Empty if threads are better
// left free: with one node, or so few threads that every process would favour the same nodes.
std::vector<int> spread_threads(const Topology& topology, int threads);

// Divides the CPUs among processes with these affinity masks. Those with equal masks get
// neighbouring whole cores, or else single CPUs; they overlap only where there are more processes
// than CPUs.
std::vector<Cpus> share_cpus(const Topology& topology, const std::vector<Cpus>& masks);

// A GPU as one process sees it.
struct SeenCard {
  std::string identity;  // the same for every process
  bool is_near = false;
};

// Gives each card to one of the processes that see it, evenly, and to a near one where there is a
// choice. Returns places in each process's own list.
std::vector<std::vector<size_t>> share_cards(const std::vector<std::vector<SeenCard>>& seen);

// "0-3,8".
std::string format_cpus(const Cpus& cpus);

}  // namespace ringsum
