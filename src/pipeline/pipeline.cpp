#include "pipeline/pipeline.hpp"

#include <chrono>

#include "common/cores.hpp"
#include "pipeline/device_choice.hpp"

namespace ringsum {

Pipeline::Pipeline(const Options& options)
    : threads_(options.threads > 0 ? options.threads : allowed_cores()),
      devices_(std::make_unique<DeviceChoice>(options, threads_)) {}

Pipeline::~Pipeline() = default;

void Pipeline::expect(const Job& job) { devices_->weigh_job(job.grouping, job.source->shape()); }

void Pipeline::open(std::shared_ptr<const Plan> plan, const Notify& warn) {
  plan_ = std::move(plan);
  crew_ = std::make_unique<Crew>(devices_->open(plan_, warn));
}

Summary Pipeline::run(const Job& job, Sink& sink, const Observer& observer) {
  const auto start = std::chrono::steady_clock::now();
  const RowShape row = {plan_->bins(), plan_->recipe.statistics.errors != ErrorModel::none};
  Summary summary = dispatch(job, row, *crew_, sink, observer);
  summary.device_reason = devices_->reason();
  summary.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return summary;
}

bool gpus_are_starting() { return false; }

void wait_for_starting_gpus() {}

}  // namespace ringsum
