#include "run/pipeline.hpp"

#include <chrono>

#include "common/cores.hpp"
#include "run/tally.hpp"
#include "schedule/device_choice.hpp"
#include "schedule/dispatch.hpp"

namespace ringsum {

Pipeline::Pipeline(const Options& options, const std::vector<Gpu>* allotted, GpuListener on_start)
    : threads_(options.threads > 0 ? options.threads : allowed_cores()),
      devices_(std::make_unique<DeviceChoice>(
          options, threads_, allotted != nullptr ? std::optional(*allotted) : std::nullopt,
          std::move(on_start))) {}

Pipeline::~Pipeline() = default;

void Pipeline::expect(const Job& job) { devices_->weigh_job(job.grouping, job.source->shape()); }

void Pipeline::open(std::shared_ptr<const Plan> plan, const Notify& warn) {
  plan_ = std::move(plan);
  crew_ = &devices_->open(plan_);
  for (const std::string& warning : crew_->take_warnings()) warn(warning);
}

Summary Pipeline::run(const Job& job, Sink& sink, const Observer& observer) {
  RowQueue pending;
  Summary summary = begin_summary(job, sink, pending);
  run_rows(job, pending, sink, observer, summary);
  return summary;
}

void Pipeline::run_rows(const Job& job, RowQueue& pending, Sink& sink, const Observer& observer,
                        Summary& summary) {
  const auto start = std::chrono::steady_clock::now();
  const RowShape row = {plan_->bins(), plan_->recipe.statistics.errors != ErrorModel::none,
                        plan_.get()};
  dispatch(job, row, *crew_, pending, sink, observer, summary);
  summary.device_reason = devices_->reason(summary.devices);
  summary.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace ringsum
