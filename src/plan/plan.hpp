// The weights from pixels to bins, and every sum that no frame changes. Immutable once built.
#pragma once

#include <memory>

#include "plan/axes.hpp"
#include "plan/recipe.hpp"

namespace ringsum {

struct Plan {
  Recipe recipe;
  Axes axes;
};

// Throws InputError for a recipe that cannot be followed. The result does not depend on `threads`.
std::shared_ptr<const Plan> build_plan(Recipe recipe, int threads);

}  // namespace ringsum
