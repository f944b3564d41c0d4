// Which cores this process may use, and how many of them.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace ringsum {

// The least that the affinity mask, the cgroup's CPU quota and Slurm allow; at least 1. The quota
// and Slurm's allocation on the node are divided among `processes`.
int allowed_cores(int processes = 1);

// The calling thread's affinity mask, in ascending order.
std::vector<int> allowed_cpus();

// Keeps the calling thread, and those that it starts, to these CPUs. Returns whether it could.
bool bind_thread(const std::vector<int>& cpus);

// The cgroup's CPU quota, rounded up, if it has one. /proc and /sys are looked for under `root`.
std::optional<int> quota_cores(const std::filesystem::path& root);

// What Slurm gives one of `processes` on this node. Not every site enforces that with a mask.
std::optional<int> slurm_cores(int processes = 1);

}  // namespace ringsum
