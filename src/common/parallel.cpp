#include "common/parallel.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "common/threads.hpp"

namespace ringsum {

bool can_afford_thread() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return true;
  const size_t reserve = std::min<size_t>(limit.rlim_cur / 4, size_t{256} << 20);
  void* const probe = mmap(nullptr, reserve, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return probe != MAP_FAILED && munmap(probe, reserve) == 0;  // NOLINT(performance-no-int-to-ptr)
}

void parallel_for(int64_t count, int threads, const std::function<void(int64_t, int)>& body) {
  std::atomic<int64_t> next = 0;
  std::exception_ptr failure;
  std::once_flag failed;
  const auto work = [&](int worker) {
    try {
      for (int64_t index = next++; index < count; index = next++) body(index, worker);
    } catch (...) {
      next = count;
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  };
  {
    std::vector<std::jthread> others;
    for (int worker = 1; worker < std::min<int64_t>(threads, count); ++worker) {
      if (!others.emplace_back(try_thread([&, worker] { work(worker); })).joinable()) break;
    }
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ringsum
