// The parts of the CPU engine: its kernels and three kinds of worker. What a worker is given
// outlives it.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>
#include <vector>

#include "engine/batch_rows.hpp"
#include "engine/cpu/image_weights.hpp"
#include "engine/cpu/kernel.hpp"
#include "engine/cpu/valid_totals.hpp"
#include "engine/engine.hpp"
#include "plan/plan.hpp"
#include "plan/tiled_weights.hpp"

namespace ringsum::cpu {

enum class Passes {
  one,        // sums that are linear in the pixels
  spread,     // azimuthal errors of patterns, also in one pass
  bin_by_bin  // anything
};

Passes passes_for(const Plan& plan, BatchKind kind);

// A plan's weights in the forms that workers read, each made when it is first asked for.
class WeightForms {
 public:
  WeightForms(const Plan& plan, const Kernel& kernel, int threads)
      : plan_(plan), kernel_(kernel), threads_(threads) {}

  const TiledWeights& by_tile() const;
  const ImageWeights& by_bin() const;
  const PlanSizes& sizes() const;
  const PlanShapes& shapes() const;
  int64_t bytes() const { return bytes_; }

 private:
  const Plan& plan_;
  const Kernel& kernel_;
  int threads_;
  Lazy<TiledWeights> by_tile_;
  Lazy<ImageWeights> by_bin_;
  Lazy<PlanSizes> sizes_;
  Lazy<PlanShapes> shapes_;
  mutable std::atomic<int64_t> bytes_ = 0;
};

// How many frames the single pass likes to take through the weights together.
int64_t frames_per_sweep(const Plan& plan, const Kernel& kernel);

// It hands the few rows that it cannot do to `bin_by_bin`.
std::unique_ptr<Worker> make_single_pass_worker(const Plan& plan, const WeightForms& forms,
                                                const Kernel& kernel, Worker& bin_by_bin);

// Likewise, for single frames without Batch::variances.
bool suits_spread_pass(const Plan& plan);
std::unique_ptr<Worker> make_spread_worker(const Plan& plan, const WeightForms& forms,
                                           const Kernel& kernel, Worker& bin_by_bin);

// Builds an image of a few rows, and then goes through it bin by bin. For any batch.
std::unique_ptr<Worker> make_bin_by_bin_worker(const Plan& plan, const ImageWeights& weights,
                                               const Kernel& kernel);

struct BuiltKernel {
  const Kernel* kernel;
  bool runs_here;
};

// Fastest first.
std::vector<BuiltKernel> built_kernels();
// An empty name picks the fastest. Throws InputError.
const Kernel& find_kernel(std::string_view name);

std::unique_ptr<Engine> open_engine(std::shared_ptr<const Plan> plan, const Kernel& kernel,
                                    int threads);

}  // namespace ringsum::cpu
