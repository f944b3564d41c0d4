#include "common/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <limits>
#include <string>

namespace ringsum {
namespace {

namespace fs = std::filesystem;

constexpr double unlimited = std::numeric_limits<double>::infinity();

using CpuMask = std::array<cpu_set_t, 8>;  // the kernel's own limit, 8192 cores
constexpr int most_cpus = 8 * sizeof(CpuMask);

std::optional<int> count_in_variable(const char* name) {
  const char* text = std::getenv(name);
  int count = 0;
  if (text != nullptr) std::from_chars(text, text + std::strlen(text), count);
  return count > 0 ? std::optional(count) : std::nullopt;
}

// Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file; version 1 has two, and -1 for none.
double quota_of(const fs::path& group) {
  double quota = 0;
  double period = 0;
  if (std::ifstream both(group / "cpu.max"); both) {
    both >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : unlimited;
}

// Every level binds. In a container the mount is the group itself, and the path leads nowhere.
double least_quota(fs::path group, const fs::path& path) {
  double least = quota_of(group);
  for (const fs::path& level : path.relative_path())
    least = std::min(least, quota_of(group /= level));
  return least;
}

}  // namespace

std::optional<int> quota_cores(const fs::path& root) {
  double least = unlimited;
  std::ifstream groups(root / "proc/self/cgroup");
  // Lines are ID:CONTROLLERS:PATH, with no controllers in version 2.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (controllers.empty()) {
      least = std::min(least, least_quota(root / "sys/fs/cgroup", path));
    } else if (controllers.append(",").find("cpu,") != std::string::npos) {
      least = std::min(least, least_quota(root / "sys/fs/cgroup/cpu", path));
    }
  }
  if (least > std::numeric_limits<int>::max()) return std::nullopt;
  return static_cast<int>(std::ceil(least));
}

std::optional<int> slurm_cores(int processes) {
  if (const auto for_task = count_in_variable("SLURM_CPUS_PER_TASK")) return for_task;
  const auto on_node = count_in_variable("SLURM_CPUS_ON_NODE");
  return on_node ? std::optional(std::max(1, *on_node / processes)) : std::nullopt;
}

std::vector<int> allowed_cpus() {
  CpuMask mask = {};
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return cpus;
  for (int cpu = 0; cpu < most_cpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

bool bind_thread(const std::vector<int>& cpus) {
  CpuMask mask = {};
  for (const int cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  return sched_setaffinity(0, sizeof mask, mask.data()) == 0;
}

int allowed_cores(int processes) {
  auto cores = static_cast<int>(allowed_cpus().size());
  if (const auto quota = quota_cores("/")) cores = std::min(cores, *quota / processes);
  return std::max(1, std::min(cores, slurm_cores(processes).value_or(cores)));
}

}  // namespace ringsum
