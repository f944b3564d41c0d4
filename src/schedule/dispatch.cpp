// The calling thread supervises: it starts the worker threads, and alone talks to the observer.
#include "schedule/dispatch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <list>
#include <set>
#include <utility>

#include "common/threads.hpp"

namespace ringsum {
namespace {

constexpr double progress_interval = 0.1;
// What must be left of a job to repay moving to NUMA nodes and copying the plan to each.
constexpr double long_job_seconds = 1;
constexpr int unlimited = std::numeric_limits<int>::max();

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// It ends when the queue is empty; the supervisor starts others when rows arrive.
struct WorkerThread {
  size_t number = 0;      // in the pool
  bool is_alone = false;  // no other will start, so it has all the memory that there is
  int node = -1;
  bool is_done = false;
  std::jthread thread{};
};

class Dispatcher {
 public:
  Dispatcher(Task& task, WorkQueue& rows, DevicePool& pool, LoadedPlan& plan,
             const Observer& observer)
      : task_(task), rows_(rows), pool_(pool), plan_(plan), observer_(observer) {}

  Dispatched run(const std::function<void(double)>& attend) {
    try {
      supervise(attend);
    } catch (const std::exception& error) {
      fail(error);
    } catch (...) {
      has_failed_ = true;
      threads_.clear();
      throw;
    }
    threads_.clear();
    const auto listed = std::ranges::count(uses_, true, &Use::is_listed);
    for (size_t device = 0; device < uses_.size(); ++device) {
      const Balance::Device& balanced = balance_.devices[device];
      if (balanced.most_serving > 0) pool_.keep_speed(plan_, device, balanced.speed);
      if (!uses_[device].is_listed) continue;
      result_.devices.emplace_back(uses_[device].use).threads =
          std::max(listed == 1 ? most_running_ : balanced.most_serving,
                   balanced.is_gpu ? 0 : task_.most_cpu_threads());
    }
    result_.numa_nodes = static_cast<int>(nodes_used_.size());
    return std::move(result_);
  }

 private:
  struct Use {
    DeviceUse use;
    bool is_listed = false;  // it was usable at some time in this job
    bool is_loss_told = false;
  };

  struct Assignment {
    RowRange rows;
    size_t device = 0;
    bool is_cpu = false;
  };

  bool is_abandoned() const { return has_failed_ || observer_.stopped(); }

  void fail(const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    if (!has_failed_.exchange(true)) result_.error = error_text(error);
  }

  void supervise(const std::function<void(double)>& attend) {
    double next_progress = start_ + progress_interval;
    while (true) {
      std::unique_lock lock(mutex_);
      follow_pool();
      start_threads();
      const bool is_over = running_ == 0 && (is_abandoned() || rows_.left() == 0);
      note_losses();
      const std::vector<std::string> warnings = std::exchange(warnings_, {});
      const double seconds_left = balance_.seconds_left(rows_.left(), now()).value_or(0);
      lock.unlock();

      for (const std::string& warning : pool_.take_warnings()) observer_.warn(warning);
      for (const std::string& warning : warnings) observer_.warn(warning);
      attend(now() - start_ + seconds_left);
      if (is_over) return;
      if (seconds_left > long_job_seconds && pool_.spread_over_nodes()) uses_nodes_ = true;
      if (now() >= next_progress) {
        if (observer_.progress) observer_.progress(task_.progress());
        next_progress = now() + progress_interval;
      }
      rows_.wait(next_progress - now());
    }
  }

  // From here to work(), functions are called with the mutex held.

  void follow_pool() {
    if (const int version = pool_.version(); std::exchange(version_, version) == version) return;
    const std::vector<DevicePool::State> states = pool_.states(plan_, task_.needs_cpu());
    uses_.resize(states.size());
    balance_.devices.resize(states.size());
    for (size_t device = 0; device < states.size(); ++device) {
      const auto& [own, engine, speed] = states[device];
      const bool is_usable = engine && own.failure.empty();
      if (is_usable && !std::exchange(uses_[device].is_listed, true)) {
        uses_[device].use.kernel = engine->kernel();
        balance_.devices[device] = {own.is_gpu(), own.role != PoolDevice::Role::automatic,
                                    std::max<int64_t>(1, task_.batch_rows(*engine)), own.node,
                                    speed};
      }
      uses_[device].use.name = own.name;
      uses_[device].use.failure = own.failure;
      balance_.devices[device].is_usable = is_usable;
    }
    if (usable_devices().empty()) {
      const DeviceUse& last = uses_.back().use;
      throw RunError(fmt::format("{} failed: {}", last.name, last.failure));
    }
  }

  std::string usable_devices() const {
    std::string names;
    for (size_t device = 0; device < uses_.size(); ++device) {
      if (!balance_.devices[device].is_usable) continue;
      names += (names.empty() ? "" : ", ") + uses_[device].use.name;
    }
    return names;
  }

  // Each once its last batch is back, so that the count is final.
  void note_losses() {
    for (size_t device = 0; device < uses_.size(); ++device) {
      auto& [use, is_listed, is_told] = uses_[device];
      if (!is_listed || use.failure.empty() || balance_.devices[device].serving > 0) continue;
      if (std::exchange(is_told, true) || usable_devices().empty()) continue;
      warnings_.push_back(fmt::format("{} failed after {} frames ({}); the rest go to {}", use.name,
                                      use.frames, use.failure, usable_devices()));
    }
  }

  // Jobs that run at once share the pool's threads, but each has at least one.
  void start_threads() {
    threads_.remove_if([](const WorkerThread& thread) { return thread.is_done; });
    int64_t shares = rows_.held();  // each batch under way is one more
    if (is_abandoned() || shares == 0) return;
    int64_t serving = 0;
    int64_t batch = full_batch_rows;
    for (const Balance::Device& device : balance_.devices) {
      serving += device.serving;
      if (device.is_usable) batch = std::min(batch, device.most_rows);
    }
    if (rows_.left() > shares) shares = (shares + batch - 1) / batch;
    shares += serving;
    const int wanted = std::min(balance_.threads_wanted(shares), most_threads_);
    if (pool_.is_spread() && wanted >= pool_.threads()) uses_nodes_ = true;
    while (running_ < wanted) {
      const std::optional<size_t> number =
          pool_.take_thread(running_ == 0 ? unlimited : std::max(wanted, pool_.threads()));
      if (!number) break;
      balance_.join(*number, -1);
      WorkerThread& own = threads_.emplace_back(WorkerThread{*number, most_threads_ == 1});
      const auto body = [this, &own] { work(own); };
      try {
        own.thread = running_ == 0 ? start_thread(body) : try_thread(body);
      } catch (const std::exception&) {
        retire(own);
        throw;
      }
      if (!own.thread.joinable()) {
        retire(own);
        limit_threads(running_, "the limits on processes and memory allow no more threads");
        break;
      }
      most_running_ = std::max(most_running_, ++running_);
    }
  }

  void limit_threads(int most, const char* shortage) {
    if (most_threads_ == unlimited && pool_.threads() > 1) {
      warnings_.push_back(fmt::format("{}, so fewer threads do the work", shortage));
    }
    most_threads_ = std::max(most, 1);
  }

  void retire(WorkerThread& own) {
    balance_.leave(own.number);
    pool_.release_thread(own.number);
    own.is_done = true;
  }

  void work(WorkerThread& own) {
    try {
      while (!is_abandoned()) {
        if (uses_nodes_ && own.node < 0) move_to_node(own);
        const std::optional<Assignment> assignment = claim(own);
        if (!assignment || !complete(own, *assignment)) break;
      }
    } catch (const std::exception& error) {
      fail(error);
    }
    const std::scoped_lock lock(mutex_);
    retire(own);
    if (--running_ == 0) rows_.wake();
  }

  void move_to_node(WorkerThread& own) {
    own.node = pool_.move_to_node(own.number);
    const std::scoped_lock lock(mutex_);
    balance_.join(own.number, pool_.system_number(own.node));
    nodes_used_.insert(own.node);
  }

  std::optional<Assignment> claim(const WorkerThread& own) {
    const std::scoped_lock lock(mutex_);
    follow_pool();
    const double time = now();
    const std::optional<Balance::Choice> choice = balance_.choose(own.number, rows_.left(), time);
    const std::optional<RowRange> rows = choice ? rows_.take(choice->rows) : std::nullopt;
    if (!choice || !rows) return std::nullopt;
    balance_.begin(own.number, {choice->device, rows->count}, time);
    return Assignment{*rows, choice->device, !balance_.devices[choice->device].is_gpu};
  }

  // Returns whether the thread goes on. A worker that threw may hold half a batch's sums, so it is
  // not kept.
  bool complete(const WorkerThread& own, const Assignment& assignment) try {
    const auto [rows, device, is_cpu] = assignment;
    HeldWorker held = pool_.take_worker(plan_, device, own.node);
    const double waited_before = held.worker->seconds_waited();
    const std::optional<int64_t> frames =
        task_.integrate(rows, held, [this] { return is_abandoned(); });
    if (!frames) return false;
    const Balance::Timing timing = {double(rows.count),
                                    held.worker->seconds_waited() - waited_before,
                                    std::exchange(held.is_warm, true)};
    {
      const std::scoped_lock lock(mutex_);
      balance_.end(own.number, timing, now());
      // The supervisor can now tell how long the job is.
      if (std::exchange(uses_[device].use.frames, uses_[device].use.frames + *frames) == 0 &&
          rows_.left() > 0) {
        rows_.wake();
      }
    }
    try {
      pool_.keep_worker(plan_, std::move(held));
      if (is_cpu && own.node >= 0) pool_.copy_to_node(plan_, device, own.node);
    } catch (const std::bad_alloc& error) {
      fail(error);  // the rows are stored, and must not be tried again
    }
    return true;
  } catch (const DeviceError& error) {
    pool_.lose(assignment.device, error.what());
    const std::scoped_lock lock(mutex_);
    balance_.end(own.number, {}, now());
    rows_.put_back(assignment.rows);
    return true;
  } catch (const std::bad_alloc&) {
    if (own.is_alone) throw;
    // The thread leaves its rows, and its memory, to the others.
    const std::scoped_lock lock(mutex_);
    limit_threads(std::min(most_threads_, running_) - 1, "memory ran out");
    rows_.put_back(assignment.rows);
    return false;
  }

  Task& task_;
  WorkQueue& rows_;
  DevicePool& pool_;
  LoadedPlan& plan_;
  const Observer& observer_;
  const double start_ = now();
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> uses_nodes_ = false;

  std::mutex mutex_;  // guards what follows; taken before the pool's and the queue's
  Dispatched result_;
  Balance balance_{pool_.threads()};
  std::vector<Use> uses_;  // for each of the pool's devices
  int version_ = -1;
  std::vector<std::string> warnings_;
  std::set<int> nodes_used_;
  int running_ = 0;
  int most_running_ = 0;
  int most_threads_ = unlimited;
  std::list<WorkerThread> threads_;
};

}  // namespace

Dispatched dispatch(Task& task, WorkQueue& rows, DevicePool& pool, LoadedPlan& plan,
                    const Observer& observer, const std::function<void(double)>& attend) {
  return Dispatcher(task, rows, pool, plan, observer).run(attend);
}

std::string error_text(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) == nullptr) return error.what();
  return "out of memory; raise its limit, or ask for fewer --threads";
}

}  // namespace ringsum
