// From a geometry to a plan.
#pragma once

#include <memory>
#include <vector>

#include "weights/recipe.hpp"

namespace ringsum {

struct Plan;

// Throws InputError for a recipe that cannot be followed. The result does not depend on `threads`.
std::shared_ptr<const Plan> build_plan(const Recipe& recipe, int threads);

// For Recipe::shared_coverage: Coverage::add the lists of several geometries, place by place. It
// locates the pixels once without splitting them, or not at all if no range is open. Throws
// InputError.
std::vector<Coverage> find_coverage(const Recipe& recipe, int threads);

}  // namespace ringsum
