// A result for each scan: what Integrator::integrate_scans returns.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ringsum/observer.hpp"

namespace ringsum {

// A job is the scans whose output names are equal.
struct JobResult {
  // What was done, or with Options::dry_run would be.
  enum class Action : uint8_t { create, finish, replace, skip, refuse };

  std::filesystem::path output;
  std::vector<std::string> scans;  // such as sample.h5::/2.1
  Action action = Action::create;
  std::string reason;  // for all but `create`
  std::vector<std::string>
      shortfalls;  // a sentence for each scan that was aborted or is unfinished
  // The devices' frames include those of short jobs that shared batches with this one.
  Summary summary;
};

// "create", "finish" and so on.
const char* name(JobResult::Action action);

class JobList;

// For one thread at a time. It writes only within next(), so it can be dropped at any point.
class ScanJobs {
 public:
  explicit ScanJobs(std::shared_ptr<JobList> list) : list_(std::move(list)) {}

  size_t size() const;
  // In order; nothing after the last, or once the observer has stopped it. A job that is refused or
  // fails is no exception: see JobResult::action and Summary::error.
  std::optional<JobResult> next(const Observer& observer = {});

 private:
  std::shared_ptr<JobList> list_;
};

}  // namespace ringsum
