// Geometries whose plans share their axes: each pose of each detector.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "run/plan_cache.hpp"
#include "run/poses.hpp"

namespace ringsum {

// It keeps only the plan of each detector's first pose. Thread-safe.
class GeometrySet {
 public:
  // Equal lists of them give equal sets.
  struct DetectorKey {
    PlanKey plan;
    decltype(Options::masks_in_memory) masks;
    decltype(Options::images_in_memory) images;
    std::vector<Pose> poses;

    bool operator==(const DetectorKey&) const = default;
  };

  // For each detector, the recipe of its first pose.
  GeometrySet(std::vector<DetectorKey> keys, std::vector<Recipe> recipes);

  const std::vector<DetectorKey>& keys() const { return keys_; }
  // These two lack the shared axes.
  const Recipe& recipe(size_t detector) const { return recipes_[detector]; }
  Recipe recipe(size_t detector, int32_t pose) const;

  // Finds the axes and builds the first plans, unless that is done. `attend` is called on this
  // thread now and then, and may throw. Throws InputError.
  void build_first_plans(int threads, const std::function<void()>& attend);
  // All below come after it.
  Recipe on_shared_axes(size_t detector, int32_t pose) const;
  std::shared_ptr<const Plan> build(size_t detector, int32_t pose, int threads) const;

  // For each detector, on the Runner's devices; or on the direct engine if `pool` is direct_pool().
  // Throws InputError.
  std::vector<std::shared_ptr<PreparedPlan>> prepare_first_plans(DevicePool& pool, BatchKind kind);
  DevicePool& direct_pool(int threads);

 private:
  void find_shared_coverage(int threads, const std::function<void()>& attend);
  bool has_any_weight(const std::vector<std::shared_ptr<const Plan>>& firsts, int threads,
                      const std::function<void()>& attend) const;

  const std::vector<DetectorKey> keys_;
  const std::vector<Recipe> recipes_;

  std::mutex mutex_;  // held while what follows is set
  std::vector<Coverage> coverage_;
  std::vector<std::shared_ptr<const Plan>> first_plans_;
  std::unique_ptr<DevicePool> direct_pool_;
  const DevicePool* prepared_for_ = nullptr;
  std::vector<std::shared_ptr<PreparedPlan>> prepared_;
};

// A Runner's latest set, so that a loop over frames builds its plans once. Thread-safe.
class LatestGeometrySet {
 public:
  // `load` gives the recipes, and is called only if the keys are new.
  std::shared_ptr<GeometrySet> get(std::vector<GeometrySet::DetectorKey> keys,
                                   const std::function<std::vector<Recipe>()>& load);

 private:
  std::mutex mutex_;
  std::shared_ptr<GeometrySet> set_;
};

}  // namespace ringsum
