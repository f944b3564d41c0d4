#include "common/fork_locks.hpp"

#include <pthread.h>

#include <new>
#include <vector>

namespace ringsum {
namespace {

struct ForkLocks {
  std::mutex mutex;  // guards the rest, and is taken after `outermost`
  std::recursive_mutex* outermost = nullptr;
  std::vector<std::mutex*> innermost;

  static ForkLocks& get() {
    static ForkLocks* const locks = [] {
      pthread_atfork([] { get().lock(); }, [] { get().unlock(false); }, [] { get().unlock(true); });
      return new ForkLocks;
    }();
    return *locks;
  }

  void lock() {
    mutex.lock();
    if (std::recursive_mutex* const first = outermost) {
      mutex.unlock();
      first->lock();
      mutex.lock();
    }
    for (std::mutex* const each : innermost) each->lock();
  }

  void unlock(bool is_child) {
    for (std::mutex* const each : innermost) each->unlock();
    // A recursive mutex knows its owner by a thread number, which is another in the child.
    if (outermost != nullptr && is_child) new (outermost) std::recursive_mutex;
    if (outermost != nullptr && !is_child) outermost->unlock();
    mutex.unlock();
  }
};

}  // namespace

void hold_across_fork(std::mutex& innermost) {
  ForkLocks& locks = ForkLocks::get();
  const std::scoped_lock lock(locks.mutex);
  locks.innermost.push_back(&innermost);
}

void hold_across_fork(std::recursive_mutex& outermost) {
  ForkLocks& locks = ForkLocks::get();
  const std::scoped_lock lock(locks.mutex);
  locks.outermost = &outermost;
}

}  // namespace ringsum
