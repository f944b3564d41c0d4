// The engine that defines the right answer: plain float64, with no thought for speed.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "plan/plan.hpp"

namespace ringsum {

std::unique_ptr<Engine> open_reference_engine(std::shared_ptr<const Plan> plan);

// The sums behind each bin of one frame of Plan::pixels() values, by the first reduction's
// statistics, for ringsum.pyfai. Unlike Batch::sums, they have Poisson's variance where there is no
// error model, and pyFAI's running azimuthal one. `variance` is as Batch::variances.
std::vector<BinSums> sum_bins(const Plan& plan, const void* pixels, PixelType type,
                              std::span<const float> variance);

}  // namespace ringsum
