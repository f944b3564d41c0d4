#include "common/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>

namespace ringsum {
namespace {

namespace fs = std::filesystem;

constexpr double unlimited = std::numeric_limits<double>::infinity();

int affinity_cores() {
  std::array<cpu_set_t, 8> allowed = {};  // the kernel's own limit, 8192 cores
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof allowed, allowed.data());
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

int allowed_cores() {
  const int cores = affinity_cores();
  return std::max(1, std::min(cores, quota_cores("/").value_or(cores)));
}

}  // namespace ringsum
