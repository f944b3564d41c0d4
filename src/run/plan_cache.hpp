// A Runner's recent plans, within a budget of bytes.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "run/batch_runner.hpp"
#include "run/describe.hpp"
#include "run/load_recipe.hpp"
#include "schedule/device_pool.hpp"

namespace ringsum {

// A plan, and all that its next job finds ready.
struct PreparedPlan {
  std::shared_ptr<const Recipe> recipe;  // null if the plan is a caller's
  std::shared_ptr<const Plan> plan;
  std::shared_ptr<LoadedPlan> loaded;
  RecipeRecord record;

  std::mutex mutex;  // guards `idle`
  std::vector<std::unique_ptr<BatchRunner>> idle;
};

// Equal keys give equal plans.
struct PlanKey {
  std::string settings;
  std::shared_ptr<const Geometry> geometry;
  SourceSetup setup;

  bool operator==(const PlanKey&) const = default;
};

// Thread-safe.
class PlanCache {
 public:
  // Fills in `recipe` and `plan`.
  using Build = std::function<void(PreparedPlan&)>;

  // What the plans other than the newest may keep: bytes of the host, and a share of a card's
  // budget.
  static constexpr DevicePool::Footprint usual_budget = {int64_t{1} << 30, 0.5};

  explicit PlanCache(DevicePool::Footprint budget = usual_budget) : budget_(budget) {}

  // Threads that ask for one key at once build it once. `pool` is asked for only after the build,
  // during which GPUs start.
  std::shared_ptr<PreparedPlan> get(PlanKey key, const Build& build,
                                    const std::function<DevicePool&()>& pool);

  // In a forked process. Plans are plain memory, which it shares; engines and locks are not its
  // own.
  void inherit(PlanCache& parents);

 private:
  struct Entry {
    explicit Entry(PlanKey its_key) : key(std::move(its_key)) {}

    const PlanKey key;
    std::mutex mutex;  // held while the plan is made
    PreparedPlan prepared;
  };

  std::shared_ptr<Entry> find(PlanKey key);
  void evict(const DevicePool& pool, const Entry& newest);

  const DevicePool::Footprint budget_;
  std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> entries_;  // the most recently used first
};

}  // namespace ringsum
