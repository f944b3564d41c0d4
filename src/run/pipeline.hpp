// One plan on its devices, ready for any number of jobs.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "output/sink.hpp"
#include "plan/plan.hpp"
#include "ringsum/observer.hpp"
#include "ringsum/options.hpp"
#include "run/job.hpp"

namespace ringsum {

class Crew;
class DeviceChoice;
class RowQueue;
struct Gpu;

// Hears of each GPU just before it is started: on any thread, and perhaps after the pipeline is
// gone.
using GpuListener = std::function<void(const Gpu&)>;

class Pipeline {
 public:
  // Reads `devices`, `threads` and `kernel`, and keeps no reference. GPUs that are named start in
  // the background, so make this before the plan. `allotted`, if given, are the GPUs to use, of
  // those that the options mean. Throws InputError.
  explicit Pipeline(const Options& options, const std::vector<Gpu>* allotted = nullptr,
                    GpuListener on_start = {});
  ~Pipeline();

  int threads() const { return threads_; }

  // Optional, before open(): lets `auto` start the GPUs for a long job while the plan is built.
  void expect(const Job& job);

  // Once. Throws InputError if a device that was named cannot be had.
  void open(std::shared_ptr<const Plan> plan, const Notify& warn);
  const Plan& plan() const { return *plan_; }

  // Does the rows that the sink lacks, and leaves it open. Many threads may call it at once. The
  // job must have the plan's frame shape and frames per row. A failure is in Summary::error.
  Summary run(const Job& job, Sink& sink, const Observer& observer);
  // The same for the rows that come through `pending`, which are counted into `summary`.
  void run_rows(const Job& job, RowQueue& pending, Sink& sink, const Observer& observer,
                Summary& summary);

 private:
  int threads_;
  std::unique_ptr<DeviceChoice> devices_;
  std::shared_ptr<const Plan> plan_;
  Crew* crew_ = nullptr;
};

// `auto` starts GPUs in the background, and no job or destructor waits for that. A driver must not
// be unloaded while it starts, so before the process exits, either wait or leave through _Exit.
bool gpus_are_starting();
void wait_for_starting_gpus();

// For a program that ends after one job: pipelines then leave their GPUs open, as closing one in
// order takes a tenth of a second. If any were left, the process must end through _Exit.
void leave_gpus_open();
bool gpus_were_left_open();

}  // namespace ringsum
