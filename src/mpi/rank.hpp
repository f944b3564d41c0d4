// One rank's part in a job: it asks rank 0 for rows, gives them to its Runner, and sends the
// results back. Rank 0 takes part in the same way.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "mpi/messages.hpp"
#include "mpi/own_parts.hpp"
#include "mpi/world.hpp"
#include "run/runner.hpp"

namespace ringsum::mpi {

class Rank {
 public:
  // Starts work in the background. `observer` says whether a signal has come.
  Rank(World& world, Runner& runner, const OpenJob& open, const PartsLayout& parts,
       const Observer& observer);
  ~Rank();

  // Reads and sends messages, and returns whether there were any. `seconds` have gone by since the
  // last call.
  bool step(double seconds);
  bool is_done() const { return has_reported_; }
  bool has_lost_coordinator() const { return silence_.is_too_long(); }

 private:
  void work(Runner& runner, const OpenJob& open);
  void write(const Rows& rows);
  void post(std::string rows);
  void measure_rate(double seconds);
  bool hear();
  void ask();
  bool send_rows();

  World& world_;
  const Observer& observer_;
  const int64_t least_wanted_;
  RowQueue pending_;
  std::atomic<bool> stop_ = false;
  std::atomic<bool> has_finished_ = false;
  std::atomic<int64_t> rows_written_ = 0;
  Summary summary_;  // the worker's until it has finished

  double rate_ = 0;  // rows a second
  double seconds_in_sample_ = 0;
  double since_asked_ = 0;
  int64_t held_at_grant_ = -1;
  bool awaits_grant_ = false;
  bool expects_more_ = true;
  bool has_reported_ = false;
  Silence silence_;

  std::mutex mutex_;  // guards what follows
  std::condition_variable has_space_;
  std::vector<std::string> outbox_;
  size_t outbox_bytes_ = 0;
  size_t unsent_bytes_ = 0;
  std::vector<std::string> warnings_;

  std::optional<OwnParts> parts_;
  std::jthread worker_;
};

}  // namespace ringsum::mpi
