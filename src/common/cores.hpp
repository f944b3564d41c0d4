// How many cores this process may use.
#pragma once

namespace ringsum {

// The smaller of the affinity mask and the cgroup's CPU quota; at least 1.
int allowed_cores();

}  // namespace ringsum
