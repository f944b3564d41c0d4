#include "run/runner.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/threads.hpp"
#include "hdf5/watch.hpp"
#include "options/table.hpp"
#include "run/merge_task.hpp"
#include "run/sum_task.hpp"
#include "weights/build_plan.hpp"

namespace ringsum {
namespace {

constexpr double pixels_per_core_second = 1.5e9;  // roughly, for a plain pattern
// Each plan of a moving detector would have to be put on the GPU, which fewer frames do not repay.
constexpr int64_t frames_that_repay_a_gpu = 256;

// A frame alone costs the CPU over twice what it does among 16, so those of a fast detector gather.
// This halves the CPU time at 1,200 frames/s. With 10 ms, 1 % of the rows took over 50 ms.
constexpr auto gathering_time = std::chrono::milliseconds(5);

// A GPU's driver must not be unloaded while it starts. exit() destroys this before it calls the
// driver's own handlers, which it would not do for a static object.
struct WaitAtExit {
  ~WaitAtExit() { wait_for_starting_gpus(); }
};

double core_seconds(const Options& options, const Job& job) {
  Statistics statistics = {.errors = options.errors, .percentile = options.percentile};
  if (options.sigma_clip) statistics.sigma_clip = SigmaClip();
  const int64_t bins = options.bins * std::max<int64_t>(1, options.azimuthal_bins);
  return double(job.grouping.frames()) * double(job.source->shape().pixels()) *
         cost_per_pixel(statistics, bins) / pixels_per_core_second;
}

// Hands on the rows of a source that is still growing, until it ends.
void follow_source(OpenJob& open, Sink& sink, RowQueue& queue, Tally& tally,
                   const std::stop_token& stop) {
  Job& job = open.job;
  try {
    // Once more after a stop, for what has arrived by then.
    for (bool is_stopped = false; !job.is_final() && !is_stopped;) {
      is_stopped = stop.stop_requested();
      Arrived arrived = job.source->wait_beyond(job.arrived(), stop);
      if (!arrived.is_final && arrived.frames - job.arrived() < full_batch_rows &&
          !stop.stop_requested()) {
        std::this_thread::sleep_for(gathering_time);
        arrived = job.source->wait_beyond(job.arrived(), stop);
      }
      const RowRange rows =
          job.extend(arrived, [&](const std::string& text) { tally.leave_notice(text); });
      sink.grow(open.describer.next(job));
      if (rows.count > 0) queue.add(rows);
    }
  } catch (const std::exception& error) {
    tally.fail(error_text(error));
  }
  queue.expect(0);
}

}  // namespace

// A forked process never destroys its parent's: the devices are not its own, and the locks may be
// held by threads that it does not have.
struct Runner::State {
  explicit State(DeviceRequest request) : devices(std::move(request)) {}

  const pid_t process = getpid();
  DeviceSearch devices;
  PlanCache plans;
  LatestGeometrySet geometries;
  std::atomic<double> seconds_worked = 0;
};

Runner::Runner(DeviceRequest request) : request_(std::move(request)) {
  if (gettid() == getpid()) {
    thread_local const WaitAtExit on_main_thread;
  }
}

Runner::~Runner() {
  const State* own = state_;
  if (own != nullptr && own->process == getpid()) delete own;
}

Runner::State& Runner::state() {
  State* found = state_;
  if (found != nullptr && found->process == getpid()) return *found;
  auto fresh = std::make_unique<State>(request_);
  if (found != nullptr) fresh->plans.inherit(found->plans);
  return state_.compare_exchange_strong(found, fresh.get()) ? *fresh.release() : *found;
}

int Runner::threads() { return state().devices.threads(); }

bool Runner::has_gpu() { return state().devices.has_gpu(); }

std::shared_ptr<PreparedPlan> Runner::prepare(const Options& options, const Source& source,
                                              BatchKind kind, const Observer& observer) {
  if (has_poses(options)) require_one_geometry(options, "this call");
  State& own = state();
  const SourceSetup setup = setup_of(options, source);
  const auto build = [&](PreparedPlan& prepared) {
    prepared.recipe = std::make_shared<Recipe>(load_recipe(options, setup, observer.notify));
    prepared.plan = build_plan(*prepared.recipe, threads());
  };
  const auto pool = [&]() -> DevicePool& { return own.devices.pool(); };
  auto prepared = own.plans.get({plan_settings(options), options.geometry, setup}, build, pool);
  pool().prepare(*prepared->loaded, kind);
  for (const std::string& warning : pool().take_warnings()) observer.warn(warning);
  return prepared;
}

std::shared_ptr<PreparedPlan> Runner::prepare(std::shared_ptr<const Plan> plan, BatchKind kind) {
  DevicePool& pool = state().devices.pool();
  auto prepared = std::make_shared<PreparedPlan>();
  prepared->plan = std::move(plan);
  prepared->loaded = pool.load(prepared->plan);
  pool.prepare(*prepared->loaded, kind);
  return prepared;
}

OpenJob Runner::open(Options options, std::shared_ptr<const Source> source,
                     const Observer& observer, const Waiting& waiting) {
  if (has_several_geometries(options)) {
    return open_merge(std::move(options), std::move(source), observer);
  }
  const OpenJob::Clock::time_point start = OpenJob::Clock::now();
  Job job = make_job(options, *source, observer.notify, waiting);
  const double seconds = core_seconds(options, job);
  const int64_t busy_threads = std::min<int64_t>(threads(), job.grouping.frames());
  // So that the GPUs start while the plan is built. A rough figure does not justify OpenCL's
  // search.
  state().devices.consider(std::min(seconds / double(busy_threads), 1.0));
  auto prepared = prepare(options, *source, {.adds_frames = job.grouping.sums_frames()}, observer);
  return {std::move(options), std::move(source), std::move(job), std::move(prepared), start, {}, {},
          waiting.stop};
}

OpenJob Runner::open_merge(Options options, std::shared_ptr<const Source> source,
                           const Observer& observer) {
  const OpenJob::Clock::time_point start = OpenJob::Clock::now();
  if (merges_rows(options) && options.solid_angle) options.per_steradian = true;
  Job job = make_job(options, *source, observer.notify);
  const bool may_be_direct = request_.list.gpus.empty() && request_.kernel.empty();
  MergeJob merge = open_merge_job(options, source, job, state().devices, may_be_direct,
                                  state().geometries, observer);
  OpenJob open = {std::move(options), std::move(source), std::move(job),
                  merge.detectors[0].first_plan, start};
  open.merge = std::move(merge);
  return open;
}

Summary Runner::run(OpenJob& open, Sink& sink, const Observer& observer) {
  const double setup_seconds = open.seconds();
  RowQueue queue;
  Tally tally(open.job);
  tally.queue_missing(sink.rows_done(), queue);
  std::jthread follower;
  if (!open.job.is_final()) {
    queue.expect(full_batch_rows * threads());
    follower = start_thread(
        [&](const std::stop_token& stop) { follow_source(open, sink, queue, tally, stop); });
  }
  const std::stop_callback end_waiting(
      open.stop_waiting, [stop = follower.get_stop_source()]() mutable { stop.request_stop(); });
  const RowWriter writer = {[&](const Rows& rows, std::span<const BinSums>) { sink.write(rows); },
                            false, sink.wanted_chunks()};
  if (open.merge) {
    run_merge(open, sink, observer, tally);
  } else {
    run_rows(open.job, *open.prepared, queue, writer, observer, tally);
  }
  follower = {};
  Summary summary = tally.finish();
  summary.overloads = sink.overloads();
  summary.setup_seconds = setup_seconds;
  summary.seconds = open.seconds();
  return summary;
}

void Runner::run_merge(const OpenJob& open, Sink& sink, const Observer& observer, Tally& tally) {
  const MergeJob& merge = *open.merge;
  MergeTask task(open.options, open.job, merge, sink, tally);
  RowQueue pieces;
  if (task.pieces() > 0) pieces.add({0, task.pieces()});
  run_task(task, pieces, *merge.pool, *open.prepared->loaded,
           merge.frames_per_plan >= frames_that_repay_a_gpu
               ? ""
               : "each geometry has too few frames to repay a GPU",
           observer, tally);
}

void Runner::run_rows(const Job& job, PreparedPlan& prepared, RowQueue& rows,
                      const RowWriter& writer, const Observer& observer, Tally& tally) {
  DevicePool& pool = state().devices.pool();
  if (has_pieces(job, *prepared.plan)) {
    SumTask task(job, prepared, rows, writer, tally, pool.threads());
    return run_task(task, task.queue(), pool, *prepared.loaded, "", observer, tally);
  }
  JobTask task(job, prepared, rows, writer, tally, pool.threads());
  run_task(task, rows, pool, *prepared.loaded,
           task.needs_cpu() ? "so few long sums need their summed images, which the CPU's threads "
                              "add up sooner than a GPU"
                            : "",
           observer, tally);
}

void Runner::run_task(Task& task, WorkQueue& rows, DevicePool& pool, LoadedPlan& plan,
                      const std::string& why_no_gpu, const Observer& observer, Tally& tally) {
  State& own = state();
  const OpenJob::Clock::time_point start = OpenJob::Clock::now();
  const auto attend = [&](double seconds) {
    if (why_no_gpu.empty()) own.devices.consider(own.seconds_worked + seconds);
    for (const std::string& notice : tally.take_notices()) observer.notify(notice);
  };
  hdf5::end_set_up();
  const Dispatched done = dispatch(task, rows, pool, plan, observer, attend);
  own.seconds_worked += std::chrono::duration<double>(OpenJob::Clock::now() - start).count();
  const bool passes_gpus_over =
      !why_no_gpu.empty() && done.devices.size() == 1 &&
      (request_.list.is_automatic || (task.needs_cpu() && !request_.list.gpus.empty()));
  tally.add_devices(done.devices, passes_gpus_over ? why_no_gpu : own.devices.reason(done.devices),
                    done.numa_nodes);
  if (!done.error.empty()) tally.fail(done.error);
}

}  // namespace ringsum
