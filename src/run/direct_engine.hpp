// A CPU engine for plans that serve a frame or two. It takes the weights as they are, pixel by
// pixel: sorting them for the kernels would cost as much as three frames do here.
#pragma once

#include <exception>
#include <memory>

#include "engine/engine.hpp"
#include "plan/plan.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

// For a linear plan, and batches that add no frames and bring no variances.
std::unique_ptr<Engine> open_direct_engine(std::shared_ptr<const Plan> plan);

// A frame may be saturated, which only its own plan can tell.
struct PlanNeeded : std::exception {};

// Gives the results of that engine on the recipe's plan, bit for bit, but uses each pixel row's
// weights as they are found: for a single frame, storing them costs more than finding them. The
// recipe suits for_each_weight_row. `other_pose` is the same detector's plan elsewhere, and
// outlives the worker, which throws PlanNeeded and InputError.
std::unique_ptr<Worker> make_planless_worker(Recipe recipe, const Plan& other_pose);

}  // namespace ringsum
