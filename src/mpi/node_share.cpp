#include "mpi/node_share.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/cores.hpp"
#include "mpi/messages.hpp"
#include "topology/topology.hpp"

namespace ringsum::mpi {
namespace {

template <class T>
std::vector<T> gather_on_node(World& world, const T& own) {
  std::vector<T> all;
  for (const std::string& bytes : world.gather_on_node(pack(own))) all.push_back(unpack<T>(bytes));
  return all;
}

std::vector<SeenCard> describe_cards(const std::vector<Gpu>& gpus) {
  std::vector<SeenCard> cards;
  if (gpus.empty()) return cards;
  const std::vector<NumaNode> nodes = find_allowed_topology().nodes();
  std::map<std::string, int> repeats;
  for (const Gpu& gpu : gpus) {
    // Ranks number their cards differently, and may each see another slice at one address.
    const std::string known = gpu.pci_address + gpu.uuid;
    const std::string place = known.empty() ? gpu.name() : known;
    const std::optional<int> node = numa_node_of(gpu.pci_address);
    cards.push_back({fmt::format("{} {}", place, repeats[place]++),
                     !node || std::ranges::count(nodes, *node, &NumaNode::index) > 0});
  }
  return cards;
}

}  // namespace

int take_cores(World& world, const Notify& notify) {
  const std::vector<Cpus> masks = gather_on_node(world, allowed_cpus());
  const Topology topology = find_topology();
  std::set<int> covered;
  for (const Cpus& mask : masks) covered.insert(mask.begin(), mask.end());
  // Open MPI binds each of one or two ranks to a single core unless it is told otherwise.
  if (topology.is_this_machine && !slurm_cores() && covered.size() < topology.cpus().size()) {
    notify(fmt::format(
        "the ranks on this node are bound to {} of its {} CPUs; mpirun --bind-to none frees them",
        covered.size(), topology.cpus().size()));
  }
  const Cpus own = share_cpus(topology, masks)[world.rank_on_node()];
  bind_thread(own);
  return allowed_cores(world.size_on_node());
}

std::vector<Gpu> take_gpus(World& world, const std::vector<Gpu>& found, bool has_cpu) {
  const auto shares = share_cards(gather_on_node(world, describe_cards(found)));
  std::vector<Gpu> own;
  for (const size_t place : shares[world.rank_on_node()]) own.push_back(found[place]);
  if (own.empty() && !has_cpu && !found.empty()) {
    own.push_back(found[world.rank_on_node() % found.size()]);
  }
  return own;
}

}  // namespace ringsum::mpi
