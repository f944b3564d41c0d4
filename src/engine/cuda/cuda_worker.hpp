// One thread that reads frames and feeds them to a card.
#pragma once

#include <cstdint>
#include <memory>

#include "engine/cuda/launch.hpp"
#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum::cuda {

// For the current card. It takes batches `rows_at_once` rows at a time. The plans outlive it.
std::unique_ptr<Worker> make_worker(const Plan& plan, const PlanView& view, int64_t rows_at_once);

}  // namespace ringsum::cuda
