// A CPU engine for plans that serve a frame or two. It takes the weights as they are, pixel by
// pixel: sorting them for the kernels would cost as much as three frames do here.
#pragma once

#include <memory>

#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum {

// For a linear plan, and batches that add no frames and bring no variances.
std::unique_ptr<Engine> open_direct_engine(std::shared_ptr<const Plan> plan);

}  // namespace ringsum
