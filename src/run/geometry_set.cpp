#include "run/geometry_set.hpp"

#include <algorithm>
#include <utility>

#include "common/parallel.hpp"
#include "ringsum/error.hpp"
#include "run/direct_engine.hpp"
#include "weights/build_plan.hpp"

namespace ringsum {

GeometrySet::GeometrySet(std::vector<DetectorKey> keys, std::vector<Recipe> recipes)
    : keys_(std::move(keys)), recipes_(std::move(recipes)) {}

Recipe GeometrySet::recipe(size_t detector, int32_t pose) const {
  Recipe posed = recipes_[detector];
  posed.geometry = keys_[detector].poses[pose].applied_to(std::move(posed.geometry));
  return posed;
}

void GeometrySet::find_shared_coverage(int threads, const std::function<void()>& attend) {
  coverage_ = find_coverage(recipe(0, 0), threads);
  const auto is_measured = [](const Coverage& one) {
    return one.first.low <= one.first.high || one.second.low <= one.second.high;
  };
  if (std::ranges::none_of(coverage_, is_measured)) return;  // every range is given
  std::mutex adding;
  for (size_t detector = 0; detector < keys_.size(); ++detector) {
    const int64_t skipped = detector == 0 ? 1 : 0;
    const int64_t poses = std::ssize(keys_[detector].poses) - skipped;
    parallel_for(poses, threads, [&](int64_t at, int worker) {
      if (worker == 0) attend();
      const std::vector<Coverage> own =
          find_coverage(recipe(detector, int32_t(skipped + at)), std::max(1, int(threads / poses)));
      const std::scoped_lock lock(adding);
      for (size_t pass = 0; pass < own.size(); ++pass) coverage_.at(pass).add(own[pass]);
    });
  }
}

bool GeometrySet::has_any_weight(const std::vector<std::shared_ptr<const Plan>>& firsts,
                                 int threads, const std::function<void()>& attend) const {
  if (std::ranges::any_of(firsts, [](auto& plan) { return plan->weight_count() > 0; })) return true;
  for (size_t detector = 0; detector < keys_.size(); ++detector) {
    // A scan that starts outside the range is likeliest to be inside it halfway.
    const auto poses = int32_t(keys_[detector].poses.size());
    for (int32_t at = 0; at < poses && poses > 1; ++at) {
      attend();
      if (build(detector, (poses / 2 + at) % poses, threads)->weight_count() > 0) return true;
    }
  }
  return false;
}

void GeometrySet::build_first_plans(int threads, const std::function<void()>& attend) {
  const std::scoped_lock lock(mutex_);
  if (!first_plans_.empty()) return;
  find_shared_coverage(threads, attend);
  std::vector<std::shared_ptr<const Plan>> firsts;
  for (size_t detector = 0; detector < keys_.size(); ++detector) {
    firsts.push_back(build(detector, 0, threads));
    if (firsts.back()->bins() == firsts[0]->bins()) continue;
    throw InputError("the detectors' --regions end at different labels; give each the highest");
  }
  if (!recipes_[0].like_pyfai && !has_any_weight(firsts, threads, attend)) {
    throw InputError(
        "no usable pixel of any geometry falls in a bin: check the ranges, their unit and the "
        "correction images");
  }
  first_plans_ = std::move(firsts);
}

Recipe GeometrySet::on_shared_axes(size_t detector, int32_t pose) const {
  Recipe posed = recipe(detector, pose);
  posed.shared_coverage = coverage_;
  return posed;
}

std::shared_ptr<const Plan> GeometrySet::build(size_t detector, int32_t pose, int threads) const {
  return build_plan(on_shared_axes(detector, pose), threads);
}

std::vector<std::shared_ptr<PreparedPlan>> GeometrySet::prepare_first_plans(DevicePool& pool,
                                                                            BatchKind kind) {
  const std::scoped_lock lock(mutex_);
  if (prepared_for_ != &pool) {
    prepared_for_ = nullptr;
    prepared_.clear();
    for (size_t detector = 0; detector < keys_.size(); ++detector) {
      PreparedPlan& prepared = *prepared_.emplace_back(std::make_shared<PreparedPlan>());
      prepared.recipe = std::make_shared<Recipe>(recipe(detector, 0));
      prepared.plan = first_plans_[detector];
      prepared.loaded = pool.load(prepared.plan);
    }
    prepared_for_ = &pool;
  }
  for (const auto& prepared : prepared_) pool.prepare(*prepared->loaded, kind);
  return prepared_;
}

DevicePool& GeometrySet::direct_pool(int threads) {
  const std::scoped_lock lock(mutex_);
  if (!direct_pool_) {
    direct_pool_ = std::make_unique<DevicePool>(threads);
    direct_pool_->add({"cpu", [](std::shared_ptr<const Plan> plan, int, int64_t) {
                         return std::shared_ptr<Engine>(open_direct_engine(std::move(plan)));
                       }});
  }
  return *direct_pool_;
}

std::shared_ptr<GeometrySet> LatestGeometrySet::get(
    std::vector<GeometrySet::DetectorKey> keys, const std::function<std::vector<Recipe>()>& load) {
  const std::scoped_lock lock(mutex_);
  if (!set_ || set_->keys() != keys) {
    set_.reset();
    set_ = std::make_shared<GeometrySet>(std::move(keys), load());
  }
  return set_;
}

}  // namespace ringsum
