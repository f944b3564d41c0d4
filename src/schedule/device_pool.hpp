// The devices and threads that all of a Runner's jobs share, and each plan's engines on them.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "plan/plan.hpp"
#include "schedule/balance.hpp"
#include "topology/topology.hpp"

namespace ringsum {

struct PoolDevice {
  enum class Role : uint8_t { automatic, named, spare };  // a spare works when no other can

  std::string name;  // "cpu", "cuda:0"
  // Takes the threads for the set-up, and the card's bytes that the engine may use.
  std::function<std::shared_ptr<Engine>(std::shared_ptr<const Plan>, int, int64_t)> open;
  Role role = Role::named;
  int64_t card_budget = 0;  // bytes, for all plans
  int node = -1;            // NUMA, if known
  double first_feeders = DeviceSpeed().feeders;
  std::string failure{};  // empty unless it was lost

  bool is_gpu() const { return name != "cpu"; }
};

// A worker, and the engine that must outlive it.
struct HeldWorker {
  std::shared_ptr<Engine> engine;
  std::unique_ptr<Worker> worker;
  size_t device = 0;
  int node = -1;  // where its buffers lie, as a place among the pool's nodes
  bool is_warm = false;
};

// A plan's engines, and the workers that its next job finds ready.
class LoadedPlan {
 public:
  explicit LoadedPlan(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

 private:
  friend class DevicePool;

  struct OnDevice {
    bool is_tried = false;
    std::shared_ptr<Engine> engine;
    DeviceSpeed speed;
  };

  const std::shared_ptr<const Plan> plan_;
  std::mutex preparing_;  // taken before the pool's
  // The pool's mutex guards what follows.
  std::optional<BatchKind> kind_;  // of the latest job
  std::vector<OnDevice> devices_;
  std::vector<OnDevice> cpu_copies_;  // for each of the pool's nodes
  std::vector<HeldWorker> idle_;
};

// Thread-safe. Devices are known by their places, which they keep for good.
class DevicePool {
 public:
  struct State {
    PoolDevice device;
    std::shared_ptr<Engine> engine;  // null if the plan is not on this device
    DeviceSpeed speed;
  };

  struct Footprint {
    int64_t host_bytes = 0;
    double card_share = 0;  // of the budget, on the card where that is greatest
  };

  explicit DevicePool(int threads, std::function<Topology()> topology = find_allowed_topology)
      : threads_(threads), find_topology_(std::move(topology)) {}

  int threads() const { return threads_; }

  // Also opens every loaded plan on it, so that running jobs take it up.
  void add(PoolDevice device);
  void lose(size_t device, const std::string& failure);
  std::vector<PoolDevice> devices() const;

  std::shared_ptr<LoadedPlan> load(std::shared_ptr<const Plan> plan);
  // Before each job. Throws InputError if a named device cannot take the plan.
  void prepare(LoadedPlan& loaded, BatchKind kind);
  Footprint footprint(const LoadedPlan& loaded) const;
  // For each device. The spare has an engine only if no other is left, as with `only_cpu`.
  std::vector<State> states(LoadedPlan& loaded, bool only_cpu = false);
  // Changes whenever states() does, speeds apart.
  int version() const { return version_; }
  void keep_speed(LoadedPlan& loaded, size_t device, const DeviceSpeed& speed);

  // An idle one, or else a new one. On the CPU it uses the node's copy, if there is one.
  HeldWorker take_worker(LoadedPlan& loaded, size_t device, int node);
  void keep_worker(LoadedPlan& loaded, HeldWorker worker);

  // The next job to look passes them on.
  void leave_warning(std::string warning);
  std::vector<std::string> take_warnings();

  // The lowest free number for a thread; nothing if `most` are taken, by any job.
  std::optional<size_t> take_thread(size_t most);
  void release_thread(size_t thread);

  // Finds out, once, which node each thread belongs on. Returns whether they belong anywhere.
  bool spread_over_nodes();
  bool is_spread() const { return is_spread_; }
  // Keeps the calling thread on its node, and returns that node's place.
  int move_to_node(size_t thread) const;
  int system_number(int node) const { return nodes_[node].index; }
  // The first thread to ask on each node makes a copy there; the others carry on meanwhile.
  void copy_to_node(LoadedPlan& loaded, size_t cpu, int node);

 private:
  void prepare_engine(LoadedPlan& loaded, size_t device);

  const int threads_;
  const std::function<Topology()> find_topology_;
  std::atomic<int> version_ = 0;

  std::once_flag spreading_;  // sets what follows
  std::vector<NumaNode> nodes_;
  std::vector<int> node_of_thread_;
  bool may_bind_ = false;
  std::atomic<bool> is_spread_ = false;

  mutable std::mutex mutex_;  // guards what follows
  std::vector<PoolDevice> devices_;
  std::vector<std::weak_ptr<LoadedPlan>> plans_;
  std::vector<std::string> warnings_;
  std::vector<bool> is_thread_taken_;
};

}  // namespace ringsum
