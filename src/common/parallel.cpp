#include "common/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace ringsum {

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
      others.emplace_back(work, worker);
    }
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace ringsum
