// Which devices a run uses, and why. GPUs start in the background while the rest is set up.
#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "common/notify.hpp"
#include "pipeline/dispatch.hpp"
#include "plan/plan.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

class DeviceChoice {
 public:
  // Starts the GPUs that the options name. Throws InputError.
  DeviceChoice(const Options& options, int threads);

  // For `auto`: starts the GPUs unless the job is plainly tiny.
  void weigh_job(const Grouping& grouping, Shape frame);

  // Throws InputError if a device that was asked for cannot be had.
  Crew open(const std::shared_ptr<const Plan>& plan, const Notify& warn);

  // Known after open().
  const std::string& reason() const { return reason_; }

  struct StartedGpus {
    std::vector<int> indices;
    std::string why_none;
    std::vector<std::string> faults;
  };

 private:
  void read_list(const std::vector<std::string>& names);
  void open_gpus(const std::shared_ptr<const Plan>& plan, Crew& crew, const Notify& warn);

  Options options_;
  int threads_;
  bool automatic_ = false;
  bool use_cpu_ = false;
  bool all_gpus_ = false;
  std::vector<int> gpus_;
  std::future<StartedGpus> starting_;
  std::string reason_;
};

}  // namespace ringsum
