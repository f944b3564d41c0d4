// How many cores this process may use.
#pragma once

#include <filesystem>
#include <optional>

namespace ringsum {

// The smaller of the affinity mask and the cgroup's CPU quota; at least 1.
int allowed_cores();

// The cgroup's CPU quota, rounded up, if it has one. /proc and /sys are looked for under `root`.
std::optional<int> quota_cores(const std::filesystem::path& root);

}  // namespace ringsum
