// The engine that defines the right answer: plain float64, with no thought for speed.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "engine/reference_statistics.hpp"
#include "plan/plan.hpp"

namespace ringsum {

std::unique_ptr<Engine> open_reference_engine(std::shared_ptr<const Plan> plan);

// The sums behind each bin of one frame of Plan::pixels() values. `variance` is empty, or holds
// each pixel's variance in this frame, which then replaces the Poisson or supplied one.
std::vector<BinSums> sum_bins(const Plan& plan, const void* pixels, PixelType type,
                              std::span<const float> variance);

}  // namespace ringsum
