// The plans and devices that an Integrator keeps between calls.
#pragma once

#include <atomic>
#include <memory>

#include "run/pipeline.hpp"

namespace ringsum {

// Under which Options::images_in_memory holds the mean of several files. `role` is dark or flat.
std::string mean_name(const char* role, const std::vector<std::string>& names);

// Thread-safe, and usable in a forked process.
class PipelineCache {
 public:
  PipelineCache();
  PipelineCache(const PipelineCache&) = delete;
  PipelineCache& operator=(const PipelineCache&) = delete;
  ~PipelineCache();

  // An open pipeline that suits the job. From call to call, `options` may differ only in what a
  // Call can replace. Throws InputError.
  std::shared_ptr<Pipeline> get(const Options& options, const Job& job, const Observer& observer);

 private:
  struct Slot;
  struct Shelf;

  Shelf& own_shelf();

  std::atomic<Shelf*> shelf_;
};

}  // namespace ringsum
