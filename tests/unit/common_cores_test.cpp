#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

#include "common/cores.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

std::optional<int> quota_with(const std::vector<std::pair<fs::path, std::string>>& files) {
  const fs::path root = fs::path(testing::TempDir()) / ("cgroup" + std::to_string(getpid()));
  for (const auto& [path, text] : files) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  }
  const std::optional<int> quota = quota_cores(root);
  fs::remove_all(root);
  return quota;
}

TEST(Cores, FollowTheTightestQuotaOfCgroupV2) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/batch/job/step\n"},
                        {"sys/fs/cgroup/batch/cpu.max", "800000 100000\n"},
                        {"sys/fs/cgroup/batch/job/cpu.max", "250000 100000\n"},
                        {"sys/fs/cgroup/batch/job/step/cpu.max", "max 100000\n"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
}

TEST(Cores, FollowTheQuotaOfCgroupV1InAContainer) {
  for (const auto& [quota, cores] :
       {std::pair("200000", std::optional(2)), std::pair("-1", std::optional<int>())}) {
    EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n"},
                          {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                          {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}}),
              cores);
  }
  EXPECT_EQ(quota_with({}), std::nullopt);
}

}  // namespace
}  // namespace ringsum
