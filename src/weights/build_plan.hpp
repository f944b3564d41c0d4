// From a geometry to a plan.
#pragma once

#include <memory>

#include "weights/recipe.hpp"

namespace ringsum {

struct Plan;

// Throws InputError for a recipe that cannot be followed. The result does not depend on `threads`.
std::shared_ptr<const Plan> build_plan(const Recipe& recipe, int threads);

}  // namespace ringsum
