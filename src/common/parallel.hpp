// A parallel loop for set-up work.
#pragma once

#include <cstdint>
#include <functional>

namespace ringsum {

// Calls body(index, worker) for each index below `count`, with worker below `threads`. Indices are
// handed out in order. The first exception stops the loop and is rethrown. Where the system refuses
// threads, fewer do the work.
void parallel_for(int64_t count, int threads, const std::function<void(int64_t, int)>& body);

}  // namespace ringsum
