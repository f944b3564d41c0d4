// The engines of one plan, and all that is kept for them between jobs. Thread-safe.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "run/batch_runner.hpp"
#include "schedule/balance.hpp"
#include "topology/topology.hpp"

namespace ringsum {

struct Member {
  std::shared_ptr<Engine> engine;
  bool is_named = true;  // by the user
  int node = -1;         // NUMA, if known
  Pace pace = {};
  std::string failure = {};  // empty unless the device was lost

  bool is_gpu() const { return engine->device() != "cpu"; }
};

// What one thread works with. The next job's threads find the buffers ready.
struct Seat {
  struct Tool {
    std::shared_ptr<Engine> engine;
    std::unique_ptr<Worker> worker;
    bool is_warm = false;
  };

  size_t index = 0;
  int node = -1;            // a place among the crew's nodes, once the buffers are there
  std::vector<Tool> tools;  // for each member
  BatchRunner runner;
};

class Crew {
 public:
  // Set before the first job. Each may be empty.
  struct Hooks {
    // Takes over when every member is lost.
    std::function<std::shared_ptr<Engine>()> open_spare;
    // A CPU engine that shares no memory with the others, set up by so many threads.
    std::function<std::shared_ptr<Engine>(int)> open_cpu_copy;
    std::function<Topology()> find_topology;
    // Told now and then how many seconds of work are known of: earlier jobs', and what is left.
    std::function<void(double)> on_workload;
  } hooks;

  explicit Crew(int threads) : threads_(threads) {}

  int threads() const { return threads_; }

  // Members keep their places for good. Running jobs take up new ones.
  void enlist(Member member);
  // Enlists the spare if no member is left.
  void lose(size_t member, const std::string& failure);
  std::vector<Member> members() const;
  // Changes whenever members() does, paces apart.
  int version() const { return version_; }

  // A warning that the next job to look passes on.
  void leave_warning(std::string warning);
  std::vector<std::string> take_warnings();

  void record_job(const std::vector<Balance::Device>& devices, double seconds);
  double seconds_worked() const;

  // Null if `most` are taken already, by any job.
  std::unique_ptr<Seat> take_seat(size_t most);
  void return_seat(std::unique_ptr<Seat> seat);

  // Finds out, once, where the seats belong. Returns whether they belong anywhere.
  bool plan_places();
  bool has_places() const { return has_places_; }
  // Keeps the calling thread on the seat's NUMA node, and returns the system's number for that.
  int move_in(Seat& seat);
  // The first thread to ask on each node makes the copy there; the others carry on meanwhile.
  void copy_cpu_engine(const Seat& seat);
  // The copy on the seat's node, if there is one.
  std::shared_ptr<Engine> cpu_copy(const Seat& seat) const;

 private:
  struct Node {
    NumaNode numa;
    bool is_claimed = false;
    std::shared_ptr<Engine> cpu_copy = nullptr;
  };

  const int threads_;
  std::atomic<int> version_ = 0;
  std::atomic<bool> has_places_ = false;
  std::once_flag planned_;
  std::vector<int> places_;  // for each seat, in nodes_
  bool may_bind_ = false;

  mutable std::mutex mutex_;  // guards what follows
  std::vector<Member> members_;
  bool has_used_spare_ = false;
  std::vector<std::string> warnings_;
  double seconds_worked_ = 0;
  std::vector<Node> nodes_;
  std::vector<std::unique_ptr<Seat>> seats_;  // null while taken
};

}  // namespace ringsum
