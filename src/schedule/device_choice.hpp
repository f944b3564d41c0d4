// Opens the devices of a pipeline, and says why those. GPUs start in the background: named ones
// while the plan is built, and those of `auto` while the CPU works, which they join when they are
// ready.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/notify.hpp"
#include "plan/plan.hpp"
#include "ringsum/observer.hpp"
#include "run/pipeline.hpp"
#include "schedule/crew.hpp"
#include "schedule/device_list.hpp"

namespace ringsum {

class DeviceChoice {
 public:
  // `allotted` stands in for the GPUs that would be looked for. Throws InputError.
  DeviceChoice(const Options& options, int threads, std::optional<std::vector<Gpu>> allotted,
               GpuListener on_start);
  ~DeviceChoice();

  // For `auto`: starts the GPUs if the job looks long.
  void weigh_job(const Grouping& grouping, Shape frame);

  // Throws InputError if a device that was named cannot be had.
  Crew& open(const std::shared_ptr<const Plan>& plan);

  std::string reason(const std::vector<DeviceUse>& uses) const;

 private:
  struct Search;

  void start_search(GpuApi api);

  DeviceList list_;
  std::string kernel_;
  double cost_per_pixel_;
  std::shared_ptr<Search> search_;
  std::future<std::vector<Gpu>> named_;
};

}  // namespace ringsum
