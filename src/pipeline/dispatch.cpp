// The work goes in rounds. A lost device ends the round, and the next one shares the threads out
// among the engines that are left.
#include "pipeline/dispatch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "pipeline/batch_runner.hpp"

namespace ringsum {
namespace {

constexpr int64_t batch_result_bytes = int64_t{48} << 20;  // 16 cakes of 1000 x 360, with errors
constexpr int least_gpu_threads = 2;  // one reads while the card works for the other
constexpr auto progress_interval = std::chrono::milliseconds(100);

// An engine at work, and its place in Summary::devices.
struct Team {
  std::shared_ptr<Engine> engine;
  size_t use = 0;
  int threads = 0;

  bool is_cpu() const { return engine->device() == "cpu"; }
};

// A GPU's workers are its readers, so GPUs get all the threads, or half beside the CPU.
void share_threads(std::vector<Team>& teams, int threads) {
  const auto gpus = static_cast<int>(teams.size() - std::ranges::count_if(teams, &Team::is_cpu));
  const bool with_cpu = gpus < std::ssize(teams);
  const int for_cpu = !with_cpu ? 0 : gpus == 0 ? threads : std::max(1, threads / 2);
  int for_gpus = threads - for_cpu;
  int gpus_left = gpus;
  for (Team& team : teams) {
    team.threads = team.is_cpu() ? for_cpu : std::max(least_gpu_threads, for_gpus / gpus_left--);
    if (!team.is_cpu()) for_gpus -= team.threads;
  }
}

class Dispatcher {
 public:
  Dispatcher(const Job& job, RowShape row, Crew crew, Sink& sink, const Observer& observer)
      : job_(job), row_(row), crew_(std::move(crew)), sink_(sink), observer_(observer) {
    for (std::shared_ptr<Engine>& engine : crew_.engines) enlist(std::move(engine));
    assign_threads();
    find_pending_rows();
  }

  Summary run() {
    try {
      while (!pending_.empty() && !abandoned()) {
        run_round();
        replace_lost_engines();
      }
    } catch (const std::exception& error) {
      fail(error);
    }
    merge_failures();
    return std::move(summary_);
  }

 private:
  bool abandoned() const { return failed_ || observer_.stopped(); }

  void enlist(std::shared_ptr<Engine> engine) {
    DeviceUse& use = summary_.devices.emplace_back();
    use.name = engine->device();
    use.kernel = engine->kernel();
    teams_.push_back({std::move(engine), summary_.devices.size() - 1});
  }

  void assign_threads() {
    share_threads(teams_, crew_.threads);
    for (const Team& team : teams_) summary_.devices[team.use].threads = team.threads;
  }

  void find_pending_rows() {
    const std::vector<bool> done = sink_.rows_done();
    summary_.frames = job_.grouping.frames;
    summary_.rows = job_.grouping.rows();
    for (int64_t row = 0; row < summary_.rows; ++row) {
      if (done[row]) {
        ++summary_.rows_ok;
        summary_.frames_resumed += job_.grouping.frames_in(row);
      } else if (row > 0 && !done[row - 1]) {
        ++pending_.back().count;
      } else {
        pending_.push_back({row, 1});
      }
    }
    summary_.frames_ok = summary_.frames_resumed;
  }

  int64_t batch_rows(const Engine& engine, int64_t rows_per_worker) const {
    const int64_t row_bytes = row_.bins * int64_t{sizeof(float)} * (row_.has_errors ? 2 : 1);
    return std::max<int64_t>(
        1, std::min({engine.batch_rows(), rows_per_worker, batch_result_bytes / row_bytes}));
  }

  void run_round() {
    int64_t workers = 0;
    for (const Team& team : teams_) workers += team.threads;
    int64_t rows = 0;
    for (const RowRange& range : pending_) rows += range.count;

    round_over_ = false;
    std::vector<std::jthread> threads;
    // Held until every thread is started and counted.
    std::unique_lock lock(mutex_);
    for (const Team& team : teams_) {
      const int64_t batch = batch_rows(*team.engine, (rows + workers - 1) / workers);
      for (int thread = 0; thread < team.threads; ++thread) {
        threads.emplace_back([this, &team, batch] { work(team, batch); });
        ++working_;
      }
    }
    while (!all_idle_.wait_for(lock, progress_interval, [&] { return working_ == 0; })) {
      const int64_t resumed = summary_.frames_resumed;
      const Progress progress = {summary_.frames - summary_.frames_not_done() - resumed,
                                 summary_.frames - resumed};
      lock.unlock();
      if (observer_.progress) observer_.progress(progress);
      lock.lock();
    }
  }

  void work(const Team& team, int64_t batch) {
    std::optional<RowRange> rows;
    try {
      // Made only once there is work, since a worker's buffers take time to set up.
      std::optional<BatchRunner> runner;
      while ((rows = claim(batch))) {
        if (!runner) {
          runner.emplace(job_, row_, team.engine->make_worker(), sink_,
                         [this] { return abandoned(); });
        }
        if (std::optional<BatchTally> tally = runner->run(*rows)) count(team, std::move(*tally));
      }
    } catch (const DeviceError& error) {
      lose(team, rows, error);
    } catch (const std::exception& error) {
      fail(error);
    }
    const std::scoped_lock lock(mutex_);
    if (--working_ == 0) all_idle_.notify_one();
  }

  std::optional<RowRange> claim(int64_t most) {
    const std::scoped_lock lock(mutex_);
    if (pending_.empty() || round_over_ || abandoned()) return std::nullopt;
    RowRange& front = pending_.front();
    const RowRange claimed = {front.first, std::min(most, front.count)};
    front = {front.first + claimed.count, front.count - claimed.count};
    if (front.count == 0) pending_.pop_front();
    return claimed;
  }

  void count(const Team& team, BatchTally tally) {
    const std::scoped_lock lock(mutex_);
    summary_.devices[team.use].frames += tally.frames;
    summary_.frames_ok += tally.frames_ok;
    summary_.frames_failed += tally.frames - tally.frames_ok;
    summary_.rows_ok += tally.rows_ok;
    for (Failure& failure : tally.failures) {
      append_failure(summary_.failures, std::move(failure), job_.step);
    }
  }

  void lose(const Team& team, std::optional<RowRange> rows, const DeviceError& error) {
    const std::scoped_lock lock(mutex_);
    if (rows) pending_.push_front(*rows);
    std::string& failure = summary_.devices[team.use].failure;
    if (failure.empty()) failure = *error.what() == '\0' ? "no cause is known" : error.what();
    round_over_ = true;
  }

  void fail(const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    const bool out_of_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    if (!failed_.exchange(true)) summary_.error = out_of_memory ? "out of memory" : error.what();
  }

  void replace_lost_engines() {
    std::vector<DeviceUse> lost;
    std::erase_if(teams_, [&](const Team& team) {
      const DeviceUse& use = summary_.devices[team.use];
      if (!use.failure.empty()) lost.push_back(use);
      return !use.failure.empty();
    });
    if (lost.empty()) return;
    if (teams_.empty()) {
      if (!crew_.open_spare) {
        throw DeviceError(fmt::format("{} failed: {}", lost[0].name, lost[0].failure));
      }
      enlist(std::exchange(crew_.open_spare, nullptr)());
    }
    assign_threads();
    std::string heirs;
    for (const Team& team : teams_) heirs += (heirs.empty() ? "" : ", ") + team.engine->device();
    for (const DeviceUse& use : lost) {
      observer_.warn(fmt::format("{} failed after {} frames ({}); the rest go to {}", use.name,
                                 use.frames, use.failure, heirs));
    }
  }

  // Batches finish in any order.
  void merge_failures() {
    std::vector<Failure> pieces = std::exchange(summary_.failures, {});
    std::ranges::sort(pieces, {}, &Failure::first_number);
    for (Failure& piece : pieces) append_failure(summary_.failures, std::move(piece), job_.step);
  }

  const Job& job_;
  RowShape row_;
  Crew crew_;
  Sink& sink_;
  const Observer& observer_;
  std::vector<Team> teams_;
  std::atomic<bool> failed_ = false;

  std::mutex mutex_;  // guards what follows, during a round
  std::condition_variable all_idle_;
  std::deque<RowRange> pending_;
  Summary summary_;
  int working_ = 0;
  bool round_over_ = false;
};

}  // namespace

Summary dispatch(const Job& job, RowShape row, Crew crew, Sink& sink, const Observer& observer) {
  return Dispatcher(job, row, std::move(crew), sink, observer).run();
}

}  // namespace ringsum
