// A forked process has only the thread that forked, so a process-wide lock that another thread held
// would stay locked for ever. fork() waits for the locks given here, and the child finds them free.
#pragma once

#include <mutex>

namespace ringsum {

// For a lock under which no other is taken. It must never be destroyed.
void hold_across_fork(std::mutex& innermost);
// For the one lock, libhdf5's, under which those may be taken.
void hold_across_fork(std::recursive_mutex& outermost);

}  // namespace ringsum
