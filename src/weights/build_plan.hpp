// From a geometry to a plan.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "plan/weights.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

struct Plan;

// Throws InputError for a recipe that cannot be followed. The result does not depend on `threads`.
std::shared_ptr<const Plan> build_plan(const Recipe& recipe, int threads);

// One pixel row's part of a plan.
struct WeightRow {
  int64_t first_pixel;
  std::span<const float> norms;
  Weights::Band band;
};

// Whether one pass over the pixels gives all its reductions.
bool is_one_pass(const Recipe& recipe);

// The weights and norms that build_plan would give, bit for bit, in order and without keeping them.
// For a recipe of one pass, with shared coverage. Throws InputError.
void for_each_weight_row(const Recipe& recipe, const std::function<void(const WeightRow&)>& visit);

// For Recipe::shared_coverage: Coverage::add the lists of several geometries, place by place. It
// locates the pixels once without splitting them, or not at all if no range is open. Throws
// InputError.
std::vector<Coverage> find_coverage(const Recipe& recipe, int threads);

}  // namespace ringsum
