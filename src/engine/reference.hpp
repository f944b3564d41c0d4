// The engine that defines the right answer: plain float64, with no thought for speed.
#pragma once

#include <memory>

#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum {

std::unique_ptr<Engine> open_reference_engine(std::shared_ptr<const Plan> plan);

}  // namespace ringsum
