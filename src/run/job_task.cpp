#include "run/job_task.hpp"

#include <algorithm>

#include "ringsum/error.hpp"

namespace ringsum {

int64_t JobTask::batch_rows(const Engine& engine) const {
  constexpr int64_t most_result_bytes = int64_t{48} << 20;  // 16 cakes of 1000 x 360, with errors
  const Plan& plan = *prepared_.plan;
  const size_t bin_bytes =
      writer_.wants_sums ? sizeof(BinSums) : sizeof(float) * (plan.has_errors() ? 2 : 1);
  return std::min(engine.batch_rows(job_.grouping.longest_row()),
                  most_result_bytes / (plan.bins() * int64_t(bin_bytes)));
}

std::optional<int64_t> JobTask::integrate(RowRange range, HeldWorker& held,
                                          const std::function<bool()>& is_abandoned) {
  read_ahead(range);
  std::unique_ptr<BatchRunner> runner = take_runner();
  const std::optional<Rows> rows = runner->run(job_, range, *held.worker, writer_.wants_sums,
                                               is_abandoned, writer_.wanted_chunks);
  if (!rows) return std::nullopt;
  try {
    writer_.write(*rows, runner->sums());
    tally_.count(*rows);
    job_.source->release(job_.selection(range));
    const std::scoped_lock lock(prepared_.mutex);
    prepared_.idle.push_back(std::move(runner));
  } catch (const std::bad_alloc& error) {
    throw RunError(error_text(error));  // the rows may be stored in part, so they are not redone
  }
  return std::ssize(rows->statuses);
}

std::unique_ptr<BatchRunner> JobTask::take_runner() {
  const std::scoped_lock lock(prepared_.mutex);
  if (prepared_.idle.empty()) return std::make_unique<BatchRunner>(*prepared_.plan);
  std::unique_ptr<BatchRunner> runner = std::move(prepared_.idle.back());
  prepared_.idle.pop_back();
  return runner;
}

void JobTask::read_ahead(RowRange range) const {
  const int64_t end_row = range.first + range.count;
  const int64_t first = job_.grouping.first_frame(range.first);
  const int64_t end = job_.grouping.first_frame(end_row);
  const int64_t held_end = job_.grouping.first_frame(end_row + rows_.held_from(end_row));
  job_.source->expect({job_.number(first), job_.step, end - first, held_end - end});
}

}  // namespace ringsum
