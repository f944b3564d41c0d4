#include "topology/topology.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace ringsum {
namespace {

bool has(const Cpus& cpus, int cpu) { return std::ranges::binary_search(cpus, cpu); }

// Core by core, so that a stretch of them is a neighbourhood.
std::vector<Cpus> pieces_to_share(const Topology& topology, const Cpus& mask, size_t takers) {
  const std::vector<Core> cores = topology.restricted_to(mask).cores;
  std::vector<Cpus> pieces;
  for (const Core& core : cores) {
    if (cores.size() >= takers) {
      pieces.push_back(core.cpus);
    } else {
      for (const int cpu : core.cpus) pieces.push_back({cpu});
    }
  }
  if (pieces.empty()) pieces.push_back(mask);
  return pieces;
}

// Each CPU goes to one of the masks that hold it: the one with the fewest for each of its takers.
// Narrow masks have less choice, so CPUs that few masks hold are given out first.
std::map<Cpus, Cpus> part_masks(const Topology& topology,
                                const std::map<Cpus, std::vector<size_t>>& takers) {
  std::multimap<size_t, int> cpus_by_demand;
  for (const Core& core : topology.cores) {
    for (const int cpu : core.cpus) {
      const auto holds = [&](const auto& entry) { return has(entry.first, cpu); };
      cpus_by_demand.emplace(std::ranges::count_if(takers, holds), cpu);
    }
  }
  std::map<Cpus, Cpus> parts;
  for (const auto& [demand, cpu] : cpus_by_demand) {
    Cpus* neediest = nullptr;
    double least = 0;
    for (const auto& [mask, processes] : takers) {
      Cpus& part = parts[mask];
      const double each = double(part.size()) / double(processes.size());
      if (!has(mask, cpu) || (neediest != nullptr && each >= least)) continue;
      neediest = &part;
      least = each;
    }
    if (neediest != nullptr) neediest->insert(std::ranges::upper_bound(*neediest, cpu), cpu);
  }
  return parts;
}

}  // namespace

std::vector<NumaNode> Topology::nodes() const {
  std::vector<NumaNode> found;
  for (const Core& core : cores) {
    auto node = std::ranges::find(found, core.node, &NumaNode::index);
    if (node == found.end()) node = found.insert(node, {core.node, 0, {}});
    ++node->cores;
    node->cpus.insert(node->cpus.end(), core.cpus.begin(), core.cpus.end());
  }
  for (NumaNode& node : found) std::ranges::sort(node.cpus);
  return found;
}

int Topology::sockets() const {
  std::set<int> found;
  for (const Core& core : cores) found.insert(core.socket);
  return static_cast<int>(found.size());
}

Cpus Topology::cpus() const {
  Cpus all;
  for (const Core& core : cores) all.insert(all.end(), core.cpus.begin(), core.cpus.end());
  std::ranges::sort(all);
  return all;
}

Topology Topology::restricted_to(const Cpus& allowed) const {
  Topology part = *this;
  for (Core& core : part.cores) {
    std::erase_if(core.cpus, [&](int cpu) { return !has(allowed, cpu); });
  }
  std::erase_if(part.cores, [](const Core& core) { return core.cpus.empty(); });
  return part;
}

std::vector<int> spread_threads(const Topology& topology, int threads) {
  const std::vector<NumaNode> nodes = topology.nodes();
  const auto count = static_cast<int>(nodes.size());
  const bool comes_out_even = count > 1 && (threads % count == 0 || threads >= 4 * count ||
                                            threads >= std::ssize(topology.cpus()));
  if (count < 2 || !comes_out_even) return {};
  std::vector<int> places;
  std::vector<double> taken(count);
  const auto load = [&](int node) { return (taken[node] + 0.5) / double(nodes[node].cpus.size()); };
  while (std::ssize(places) < threads) {
    int emptiest = 0;
    for (int node = 1; node < count; ++node) {
      if (load(node) < load(emptiest)) emptiest = node;
    }
    ++taken[emptiest];
    places.push_back(emptiest);
  }
  return places;
}

std::vector<Cpus> share_cpus(const Topology& topology, const std::vector<Cpus>& masks) {
  std::map<Cpus, std::vector<size_t>> takers;
  for (size_t process = 0; process < masks.size(); ++process) {
    takers[masks[process]].push_back(process);
  }
  std::map<Cpus, Cpus> parts = part_masks(topology, takers);
  std::vector<Cpus> shares(masks.size());
  for (const auto& [mask, processes] : takers) {
    const std::vector<Cpus> pieces =
        pieces_to_share(topology, parts[mask].empty() ? mask : parts[mask], processes.size());
    for (size_t turn = 0; turn < processes.size(); ++turn) {
      const size_t first = turn * pieces.size() / processes.size();
      const size_t end = std::max(first + 1, (turn + 1) * pieces.size() / processes.size());
      Cpus& share = shares[processes[turn]];
      for (size_t piece = first; piece < end; ++piece) {
        share.insert(share.end(), pieces[piece].begin(), pieces[piece].end());
      }
      std::ranges::sort(share);
    }
  }
  return shares;
}

std::vector<std::vector<size_t>> share_cards(const std::vector<std::vector<SeenCard>>& seen) {
  struct Claim {
    size_t process = 0;
    size_t place = 0;
  };
  std::map<std::string, std::vector<Claim>> claims;
  for (size_t process = 0; process < seen.size(); ++process) {
    for (size_t place = 0; place < seen[process].size(); ++place) {
      claims[seen[process][place].identity].push_back({process, place});
    }
  }
  std::vector<std::vector<size_t>> shares(seen.size());
  // A far process gets a card only if the near ones have two more already.
  const auto burden = [&](const Claim& claim) {
    const bool is_far = !seen[claim.process][claim.place].is_near;
    return 2 * shares[claim.process].size() + (is_far ? 3 : 0);
  };
  for (const auto& [identity, claimants] : claims) {
    const Claim winner = std::ranges::min(claimants, {}, burden);
    shares[winner.process].push_back(winner.place);
  }
  return shares;
}

std::string format_cpus(const Cpus& cpus) {
  std::string text;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    if (first > 0) text += ',';
    text += std::to_string(cpus[first]);
    if (last > first) text.append("-").append(std::to_string(cpus[last]));
  }
  return text;
}

}  // namespace ringsum
