// The parts of the CPU engine: its kernels and two kinds of worker. What a worker is given outlives
// it.
#pragma once

#include <memory>
#include <vector>

#include "engine/cpu/kernel.hpp"
#include "engine/engine.hpp"
#include "plan/bin_weights.hpp"
#include "plan/plan.hpp"
#include "plan/tiled_weights.hpp"

namespace ringsum::cpu {

// Besides what is_single_pass, sums of frames are linear too, unless their errors are Poisson.
bool integrates_while_decoding(const Recipe& recipe);

// For those recipes.
std::unique_ptr<Worker> make_single_pass_worker(const Plan& plan, const TiledWeights& weights,
                                                const Kernel& kernel);

// Builds each row's image, and then goes through it bin by bin. For any recipe.
std::unique_ptr<Worker> make_bin_by_bin_worker(const Plan& plan, const BinWeights& weights,
                                               const Kernel& kernel);

struct BuiltKernel {
  const Kernel* kernel;
  bool runs_here;
};

// Fastest first.
std::vector<BuiltKernel> built_kernels();

std::unique_ptr<Engine> open_engine(std::shared_ptr<const Plan> plan, const Kernel& kernel,
                                    int threads);

}  // namespace ringsum::cpu
