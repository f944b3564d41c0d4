// The jobs that an output name with fields stands for, run in order. One that is refused or fails
// does not stop the others.
#pragma once

#include <deque>
#include <future>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "ringsum/scans.hpp"
#include "run/file_job.hpp"
#include "source/files/geometry_changes.hpp"
#include "source/scan_list.hpp"

namespace ringsum {

// For one thread at a time. It opens the next jobs' inputs in the background, but touches their
// outputs only within next().
class JobList {
 public:
  // After settle_options, hold_geometry and hold_images. Throws InputError for what would refuse
  // every job.
  JobList(std::shared_ptr<Runner> runner, Options options, const Observer& observer);
  ~JobList();

  size_t size() const { return jobs_.size(); }
  // As ScanJobs::next.
  std::optional<JobResult> next(const Observer& observer);
  // Of all the jobs so far.
  const std::vector<DeviceUse>& devices() const { return devices_; }

 private:
  struct Listed {
    std::filesystem::path output;
    std::vector<size_t> scans;
    int64_t frames = 0;  // that they promise
  };
  struct Opened;
  using Group = std::vector<std::unique_ptr<Opened>>;

  std::unique_ptr<Opened> open_job(const Listed& listed);
  Group open_group();
  void run_group(Group& group, const Observer& observer);
  void run_together(std::span<std::unique_ptr<Opened>> jobs, const Observer& observer);
  void add_devices(const std::vector<DeviceUse>& uses);

  const std::shared_ptr<Runner> runner_;
  Options options_;
  const ScanList scans_;
  std::vector<Listed> jobs_;
  std::deque<JobResult> results_;
  std::set<std::string> notices_;  // each is given once
  std::vector<DeviceUse> devices_;
  Progress progress_;

  std::atomic<bool> is_over_ = false;
  // These two are the background's, while it runs.
  size_t next_to_open_ = 0;
  GeometryWatch geometry_watch_ = watch_geometry();
  std::future<Group> opening_;
};

}  // namespace ringsum
