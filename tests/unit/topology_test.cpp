#include "topology/topology.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "common/cores.hpp"

namespace ringsum {
namespace {

Cpus span_of(int first, int last) {
  Cpus cpus(last - first + 1);
  std::iota(cpus.begin(), cpus.end(), first);
  return cpus;
}

// Two sockets of 32 cores, numbered as Linux does: CPUs n and n + 64 are one core.
class TwoSockets : public testing::Test {
 protected:
  void SetUp() override {
    setenv("HWLOC_SYNTHETIC", "pack:2 numa:1 core:32 pu:2(indexes=2*64:1*2)", 1);
    machine = find_allowed_topology();
    unsetenv("HWLOC_SYNTHETIC");
    if (machine.is_this_machine) GTEST_SKIP() << machine.origin;
  }

  std::vector<std::string> shares(const std::vector<Cpus>& masks) const {
    std::vector<std::string> texts;
    for (const Cpus& share : share_cpus(machine, masks)) texts.push_back(format_cpus(share));
    return texts;
  }

  Topology machine;
};

using Texts = std::vector<std::string>;

TEST_F(TwoSockets, AreFound) {
  EXPECT_EQ(machine.sockets(), 2);
  EXPECT_EQ(machine.cores.size(), 64U);
  ASSERT_EQ(machine.nodes().size(), 2U);
  EXPECT_EQ(format_cpus(machine.nodes()[0].cpus), "0-31,64-95");
  EXPECT_EQ(format_cpus(machine.nodes()[1].cpus), "32-63,96-127");
}

TEST_F(TwoSockets, ShareThreadsByTheirAllowedCpus) {
  EXPECT_EQ(std::ranges::count(spread_threads(machine, 128), 1), 64);
  EXPECT_EQ(spread_threads(machine, 4), (std::vector{0, 1, 0, 1}));
  const std::vector<int> uneven = spread_threads(machine.restricted_to(span_of(29, 36)), 8);
  EXPECT_EQ(std::ranges::count(uneven, 0), 3);
  EXPECT_EQ(std::ranges::count(uneven, 1), 5);
}

TEST_F(TwoSockets, LeaveThreadsFreeWhereProcessesWouldCrowdOneNode) {
  EXPECT_TRUE(spread_threads(machine, 1).empty());
  EXPECT_TRUE(spread_threads(machine, 3).empty());
  EXPECT_TRUE(spread_threads(machine.restricted_to(span_of(0, 31)), 32).empty());
}

TEST_F(TwoSockets, GiveProcessesNeighbouringWholeCores) {
  const Cpus all = machine.cpus();
  EXPECT_EQ(shares({all, all}), (Texts{"0-31,64-95", "32-63,96-127"}));
  const Cpus first = machine.nodes()[0].cpus;
  const Cpus second = machine.nodes()[1].cpus;
  EXPECT_EQ(shares({first, second, first}), (Texts{"0-15,64-79", "32-63,96-127", "16-31,80-95"}));
  EXPECT_EQ(shares({{0, 64}, {0, 64}}), (Texts{"0", "64"}));
  EXPECT_EQ(shares({{0, 1}, {0, 1}, {0, 1}}), (Texts{"0", "0", "1"}));
  EXPECT_EQ(shares({span_of(0, 7), span_of(0, 3)}), (Texts{"4-7", "0-3"}));
}

TEST_F(TwoSockets, GiveEveryCpuToOneProcess) {
  for (const size_t processes : {1, 3, 8, 64, 100, 128}) {
    Cpus given;
    for (const Cpus& share : share_cpus(machine, std::vector(processes, machine.cpus()))) {
      EXPECT_FALSE(share.empty());
      given.insert(given.end(), share.begin(), share.end());
    }
    std::ranges::sort(given);
    EXPECT_EQ(given, machine.cpus()) << processes;
  }
}

TEST(Cards, GoToOneProcessEach) {
  using Shares = std::vector<std::vector<size_t>>;
  const std::vector<SeenCard> left = {{"a", true}, {"b", true}, {"c", false}, {"d", false}};
  const std::vector<SeenCard> right = {{"a", false}, {"b", false}, {"c", true}, {"d", true}};
  EXPECT_EQ(share_cards({right, left}), (Shares{{2, 3}, {0, 1}}));
  EXPECT_EQ(share_cards({left, left, right, right}), (Shares{{0}, {1}, {2}, {3}}));
  EXPECT_EQ(share_cards({{{"a"}}, {{"a"}}, {}}), (Shares{{0}, {}, {}}));
  // Slurm shows each task its own card, under the same index.
  EXPECT_EQ(share_cards({{{"b"}}, {{"a"}}}), (Shares{{0}, {0}}));
}

TEST(ThisMachine, IsCutToTheAffinityMask) {
  const Cpus allowed = allowed_cpus();
  ASSERT_TRUE(bind_thread({allowed.back()}));
  EXPECT_EQ(find_allowed_topology().cpus(), Cpus{allowed.back()});
  bind_thread(allowed);
  EXPECT_EQ(find_allowed_topology().cpus(), allowed);
}

TEST(Slurm, LimitsTheCores) {
  unsetenv("SLURM_CPUS_PER_TASK");
  setenv("SLURM_CPUS_ON_NODE", "48", 1);
  EXPECT_EQ(slurm_cores(4), 12);
  setenv("SLURM_CPUS_PER_TASK", "1", 1);
  EXPECT_EQ(allowed_cores(), 1);
  setenv("SLURM_CPUS_PER_TASK", "many", 1);
  unsetenv("SLURM_CPUS_ON_NODE");
  EXPECT_EQ(slurm_cores(), std::nullopt);
}

}  // namespace
}  // namespace ringsum
