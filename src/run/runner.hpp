// The one way to run a job. The command, the library, Python, bench and MPI differ only in the
// Source and the Sink that they give it.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <span>

#include "output/sink.hpp"
#include "run/describe.hpp"
#include "run/job.hpp"
#include "run/job_task.hpp"
#include "run/merge_job.hpp"
#include "schedule/device_search.hpp"

namespace ringsum {

// A job that has passed every check, with its plan on the devices.
struct OpenJob {
  using Clock = std::chrono::steady_clock;

  Options options;
  std::shared_ptr<const Source> source;
  Job job;
  std::shared_ptr<PreparedPlan> prepared;
  Clock::time_point start = Clock::now();  // of its set-up
  RowDescriber describer{};
  std::optional<RowFacts> first_facts{};
  std::stop_token stop_waiting{};  // for more frames
  // If it has several geometries. `prepared` is then the first frame's, on the shared axes.
  std::optional<MergeJob> merge{};

  // Of the rows that it was opened with, for opening a sink. Throws InputError.
  const RowFacts& first_rows() {
    return first_facts ? *first_facts : first_facts.emplace(describer.next(job));
  }
  const Plan& plan() const { return *prepared->plan; }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start).count(); }
};

// Owns the devices, the threads and the recent plans. It starts none of them before its first use.
// Thread-safe, and usable in a forked process.
class Runner {
 public:
  explicit Runner(DeviceRequest request);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  // Optional. GPUs that are named then start in the background, while the inputs are opened.
  void start() { state(); }
  int threads();
  bool has_gpu();

  // The options have passed settle_options and hold_geometry. From call to call, their images in
  // memory keep their content. Throws InputError.
  OpenJob open(Options options, std::shared_ptr<const Source> source, const Observer& observer,
               const Waiting& waiting = {});
  // The plan alone, from the cache if it is there, for one geometry. Throws InputError.
  std::shared_ptr<PreparedPlan> prepare(const Options& options, const Source& source,
                                        BatchKind kind, const Observer& observer);
  // A plan that the caller keeps, outside the cache. Throws InputError.
  std::shared_ptr<PreparedPlan> prepare(std::shared_ptr<const Plan> plan, BatchKind kind);

  // Does the rows that the sink lacks, and those that arrive until the source ends. It leaves the
  // sink open. A failure is in Summary::error.
  Summary run(OpenJob& open, Sink& sink, const Observer& observer);
  // With one geometry: does the rows that come through `rows`, and counts them in `tally`.
  void run_rows(const Job& job, PreparedPlan& prepared, RowQueue& rows, const RowWriter& writer,
                const Observer& observer, Tally& tally);

 private:
  struct State;

  State& state();
  OpenJob open_merge(Options options, std::shared_ptr<const Source> source,
                     const Observer& observer);
  void run_merge(const OpenJob& open, Sink& sink, const Observer& observer, Tally& tally);
  // `auto` starts GPUs only if `why_no_gpu` is empty.
  void run_task(Task& task, WorkQueue& rows, DevicePool& pool, LoadedPlan& plan,
                const std::string& why_no_gpu, const Observer& observer, Tally& tally);

  const DeviceRequest request_;
  std::atomic<State*> state_ = nullptr;
};

}  // namespace ringsum
