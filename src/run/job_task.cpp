#include "run/job_task.hpp"

#include <algorithm>

#include "engine/batch_rows.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr int64_t frames_for_an_adding_thread = 16;

// One thread feeds a GPU with all the frames of an image, at about the rate at which 5 threads add
// them up on the CPU.
bool is_quicker_on_cpu(const Grouping& grouping, int threads) {
  constexpr int64_t threads_for_each_row = 8, least_frames = 256;
  return grouping.rows() * threads_for_each_row <= threads &&
         grouping.frames() >= grouping.rows() * least_frames;
}

}  // namespace

LentRunner::LentRunner(PreparedPlan& prepared) : prepared_(prepared) {
  const std::scoped_lock lock(prepared.mutex);
  if (prepared.idle.empty()) prepared.idle.push_back(std::make_unique<BatchRunner>(*prepared.plan));
  runner_ = std::move(prepared.idle.back());
  prepared.idle.pop_back();
}

void LentRunner::give_back() {
  const std::scoped_lock lock(prepared_.mutex);
  prepared_.idle.push_back(std::move(runner_));
}

int64_t most_batch_rows(const Plan& plan, bool wants_sums) {
  constexpr int64_t most_result_bytes = int64_t{48} << 20;  // 16 cakes of 1000 x 360, with errors
  const size_t bin_bytes =
      wants_sums ? sizeof(BinSums) : sizeof(float) * (plan.has_errors() ? 2 : 1);
  return most_result_bytes / (plan.bins() * int64_t(bin_bytes));
}

void read_ahead(const Job& job, const RowQueue& rows, int64_t first, int64_t end) {
  const int64_t end_row = job.grouping.row_of(end - 1) + 1;
  const int64_t held_end = job.grouping.first_frame(end_row + rows.held_from(end_row));
  job.source->expect({job.number(first), job.step, end - first, held_end - end});
}

void store_rows(const Job& job, const Rows& rows, std::span<const BinSums> sums,
                const RowWriter& writer, Tally& tally) {
  writer.write(rows, sums);
  tally.count(rows);
  job.source->release(job.selection({rows.first, rows.count}));
}

JobTask::JobTask(const Job& job, PreparedPlan& prepared, const RowQueue& rows,
                 const RowWriter& writer, Tally& tally, int threads)
    : job_(job),
      prepared_(prepared),
      rows_(rows),
      writer_(writer),
      tally_(tally),
      threads_(threads),
      rows_to_do_(rows.left() == rows.held() ? rows.held() : 0),
      needs_cpu_(has_long_images() && rows_to_do_ > 0 && is_quicker_on_cpu(job.grouping, threads)) {
}

bool JobTask::has_long_images() const {
  return job_.grouping.longest_row() > frames_for_an_adding_thread &&
         !adds_linearly(*prepared_.plan);
}

int64_t JobTask::batch_rows(const Engine& engine) const {
  return std::min(engine.batch_rows(job_.grouping.longest_row()),
                  most_batch_rows(*prepared_.plan, writer_.wants_sums));
}

std::optional<int64_t> JobTask::integrate(RowRange range, HeldWorker& held,
                                          const std::function<bool()>& is_abandoned) {
  if (!has_long_images()) return run(range, *held.worker, 1, is_abandoned);
  return integrate_on(threads_for_a_row(range.count), range, held, is_abandoned);
}

// Rows have one thread each while there are enough of them. The last ones share all the threads.
int JobTask::threads_for_a_row(int64_t rows_taken) {
  const std::scoped_lock lock(mutex_);
  rows_started_ += rows_taken;
  const int64_t last_rows = rows_to_do_ % threads_;
  if (rows_to_do_ > 0 && (last_rows == 0 || rows_started_ <= rows_to_do_ - last_rows)) return 1;
  const int64_t at_once = rows_to_do_ > 0 ? last_rows : batches_under_way_ + 1 + rows_.held();
  return static_cast<int>(std::max<int64_t>(1, threads_ / at_once));
}

std::optional<int64_t> JobTask::integrate_on(int threads, RowRange range, HeldWorker& held,
                                             const std::function<bool()>& is_abandoned) {
  const int64_t frames = job_.selection(range).count;
  threads =
      int(std::clamp<int64_t>(frames / range.count / frames_for_an_adding_thread, 1, threads));
  const int on_cpu = held.engine && held.engine->device() == "cpu" ? threads : 0;
  const auto count_batch = [&](int sign) {
    const std::scoped_lock lock(mutex_);
    batches_under_way_ += sign;
    cpu_threads_ += sign * on_cpu;
    most_cpu_threads_ = std::max(most_cpu_threads_, std::min(cpu_threads_, threads_));
  };
  // It is asked before each frame is opened, which some are twice.
  std::atomic<int64_t> asked = 0;
  const auto count_frame = [&] {
    if (++asked <= frames) ++frames_opened_;
    return is_abandoned();
  };
  count_batch(1);
  try {
    const std::optional<int64_t> done = run(range, *held.worker, threads, count_frame);
    count_batch(-1);
    return done;
  } catch (...) {
    frames_opened_ -= std::min<int64_t>(asked, frames);
    count_batch(-1);
    throw;
  }
}

std::optional<int64_t> JobTask::run(RowRange range, Worker& worker, int threads,
                                    const std::function<bool()>& is_abandoned) {
  read_ahead(job_, rows_, job_.grouping.first_frame(range.first),
             job_.grouping.first_frame(range.first + range.count));
  LentRunner runner(prepared_);
  const std::optional<Rows> rows = runner->run(job_, range, worker, writer_.wants_sums,
                                               is_abandoned, writer_.wanted_chunks, threads);
  if (!rows) return std::nullopt;
  const int64_t frames = std::ssize(rows->statuses);
  try {
    store_rows(job_, *rows, runner->sums(), writer_, tally_);
    runner.give_back();
  } catch (const std::bad_alloc& error) {
    throw RunError(error_text(error));  // the rows may be stored in part, so they are not redone
  }
  return frames;
}

Progress JobTask::progress() const {
  Progress progress = tally_.progress();
  progress.done = std::max(progress.done, frames_opened());
  return progress;
}

int JobTask::most_cpu_threads() const {
  const std::scoped_lock lock(mutex_);
  return most_cpu_threads_;
}

}  // namespace ringsum
