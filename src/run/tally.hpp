// Counts what became of a job's frames, for its Summary. Thread-safe.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "output/sink.hpp"
#include "ringsum/observer.hpp"
#include "run/job.hpp"
#include "schedule/row_queue.hpp"

namespace ringsum {

class Tally {
 public:
  explicit Tally(const Job& job) : job_(job) {}

  // Counts the rows that earlier runs have done, and queues the others.
  void queue_missing(const std::vector<bool>& done, RowQueue& queue);
  void count(const Rows& written);
  void add_devices(const std::vector<DeviceUse>& uses, const std::string& reason, int numa_nodes);
  // The first is kept.
  void fail(const std::string& error);

  // From any thread, for the one that may talk to the observer.
  void leave_notice(std::string text);
  std::vector<std::string> take_notices();

  Progress progress() const;
  // Once, when no other thread uses it.
  Summary finish();

 private:
  const Job& job_;
  mutable std::mutex mutex_;
  Summary summary_;
  std::vector<std::string> notices_;
};

}  // namespace ringsum
