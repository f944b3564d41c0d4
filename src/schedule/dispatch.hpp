// Runs one job: worker threads take batches of rows from its queue to the pool's devices.
#pragma once

#include <functional>
#include <optional>

#include "ringsum/observer.hpp"
#include "schedule/device_pool.hpp"
#include "schedule/row_queue.hpp"

namespace ringsum {

// While more rows are to come, a thread is started only for each so many.
constexpr int64_t full_batch_rows = 16;

// A job, as the scheduler sees it. Each function may be called by many threads at once.
class Task {
 public:
  virtual ~Task() = default;
  // The most rows in a batch for this engine.
  virtual int64_t batch_rows(const Engine& engine) const = 0;
  // Integrates and stores the rows, and returns how many frames they have. It gives up, returning
  // nothing, once `is_abandoned` says so. After DeviceError or bad_alloc the rows are tried again.
  virtual std::optional<int64_t> integrate(RowRange rows, HeldWorker& held,
                                           const std::function<bool()>& is_abandoned) = 0;
  virtual Progress progress() const = 0;
  // Whether the CPU is to do it all, even if only GPUs are named.
  virtual bool needs_cpu() const { return false; }
  // The most that have worked at once, where batches on the CPU start threads of their own.
  virtual int most_cpu_threads() const { return 0; }
};

struct Dispatched {
  std::vector<DeviceUse> devices;
  int numa_nodes = 0;
  std::string error;  // that ended the job
};

// Returns once no rows are held or expected, or the observer stops it. Each thread holds one batch.
// `attend` is called on this thread, now and then, with the seconds that the job will take in all.
Dispatched dispatch(Task& task, WorkQueue& rows, DevicePool& pool, LoadedPlan& plan,
                    const Observer& observer, const std::function<void(double)>& attend);

// What to tell the user of an exception that ends a job.
std::string error_text(const std::exception& error);

}  // namespace ringsum
