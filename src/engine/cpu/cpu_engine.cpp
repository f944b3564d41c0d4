// The CPU engine, and the choice of its kernel.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/devices.hpp"
#include "engine/error_rules.hpp"
#include "engine/reference.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace cpu {
namespace {

// Is made when it first has work.
class LateWorker final : public Worker {
 public:
  explicit LateWorker(std::function<std::unique_ptr<Worker>()> make) : make_(std::move(make)) {}

  void integrate(const Batch& batch) override {
    if (!worker_) worker_ = make_();
    worker_->integrate(batch);
  }

 private:
  std::function<std::unique_ptr<Worker>()> make_;
  std::unique_ptr<Worker> worker_;
};

// Hands each batch to the worker for its kind.
class CpuWorker final : public Worker {
 public:
  CpuWorker(const Plan& plan, const WeightForms& forms, const Kernel& kernel)
      : plan_(plan),
        bin_by_bin_([&] { return make_bin_by_bin_worker(plan, forms.by_bin(), kernel); }),
        one_([&] { return make_single_pass_worker(plan, forms, kernel, bin_by_bin_); }),
        spread_([&] { return make_spread_worker(plan, forms, kernel, bin_by_bin_); }) {}

  void integrate(const Batch& batch) override {
    const Passes passes = passes_for(plan_, batch.kind());
    if (passes == Passes::bin_by_bin) return bin_by_bin_.integrate(batch);
    (passes == Passes::one ? one_ : spread_).integrate(batch);
  }

 private:
  const Plan& plan_;
  LateWorker bin_by_bin_;
  LateWorker one_;
  LateWorker spread_;
};

class CpuEngine final : public Engine {
 public:
  CpuEngine(std::shared_ptr<const Plan> plan, const Kernel& kernel, int threads)
      : plan_(std::move(plan)), kernel_(kernel), forms_(*plan_, kernel, threads) {}

  std::string device() const override { return "cpu"; }
  std::string kernel() const override { return kernel_.name; }
  int64_t host_bytes() const override { return forms_.bytes(); }

  void prepare(BatchKind kind) const override {
    const Passes passes = passes_for(*plan_, kind);
    if (passes == Passes::bin_by_bin) forms_.by_bin();
    if (passes != Passes::bin_by_bin) forms_.by_tile();
    if (passes == Passes::spread) forms_.shapes();
    if (passes == Passes::one && kind.wants_sums && !kind.has_pieces) forms_.sizes();
  }

  int64_t batch_rows(int64_t frames_per_row) const override {
    const Passes passes = passes_for(*plan_, {frames_per_row > 1});
    if (passes == Passes::bin_by_bin) return frames_per_row > 1 ? 1 : 2 * most_record_words;
    // Enough rows to leave no lane empty, or few of them.
    const int64_t frames = passes == Passes::one ? frames_per_sweep(*plan_, kernel_) : lanes;
    return std::min(frames / std::gcd(frames, frames_per_row), 1 + 8 * lanes / frames_per_row);
  }

  std::unique_ptr<Worker> make_worker() const override {
    return std::make_unique<CpuWorker>(*plan_, forms_, kernel_);
  }

 private:
  std::shared_ptr<const Plan> plan_;
  const Kernel& kernel_;
  WeightForms forms_;
};

}  // namespace

Passes passes_for(const Plan& plan, BatchKind kind) {
  if (!kind.has_variances && !kind.adds_frames && suits_spread_pass(plan)) return Passes::spread;
  if (kind.has_variances || !is_linear(plan)) return Passes::bin_by_bin;
  if (!kind.adds_frames) return Passes::one;
  // Squared norms do not add up over frames, and only pieces can do without them.
  const bool wants_squares = kind.wants_sums && !kind.has_pieces;
  return adds_linearly(plan) && !wants_squares ? Passes::one : Passes::bin_by_bin;
}

const TiledWeights& WeightForms::by_tile() const {
  return by_tile_.get([&] {
    auto made = std::make_unique<TiledWeights>(plan_, kernel_.tile_pixels, threads_);
    for (const TiledWeights::Tile& tile : made->tiles()) {
      bytes_ += int64_t(tile.runs.size_bytes() + tile.quads.size_bytes());
    }
    return made;
  });
}

const ImageWeights& WeightForms::by_bin() const {
  return by_bin_.get([&] {
    auto made = std::make_unique<ImageWeights>(plan_, *kernel_.bins, threads_);
    bytes_ += made->bytes();
    return made;
  });
}

const PlanSizes& WeightForms::sizes() const {
  return sizes_.get([&] {
    auto made = std::make_unique<PlanSizes>(plan_);
    bytes_ += 2 * plan_.bins() * int64_t{sizeof(BinSizes)};
    return made;
  });
}

const PlanShapes& WeightForms::shapes() const {
  return shapes_.get([&] {
    auto made = std::make_unique<PlanShapes>(plan_, threads_);
    bytes_ += 2 * plan_.bins() * int64_t{sizeof(BinShape)};
    return made;
  });
}

std::vector<BuiltKernel> built_kernels() {
#ifdef __x86_64__
  // Not every compiler's __builtin_cpu_supports knows F16C.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  const bool has_avx2 = has_f16c && __builtin_cpu_supports("avx2") &&
                        __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
                        __builtin_cpu_supports("bmi2");
  const bool has_avx512 = has_avx2 && __builtin_cpu_supports("avx512f") &&
                          __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return {{&avx512::kernel, has_avx512}, {&avx2::kernel, has_avx2}, {&portable::kernel, true}};
#else
  return {{&portable::kernel, true}};
#endif
}

const Kernel& find_kernel(std::string_view name) {
  std::string usable;
  for (const auto [built, runs_here] : built_kernels()) {
    if (!runs_here) continue;
    if (name.empty() || name == built->name) return *built;
    usable += fmt::format("{}, ", built->name);
  }
  throw InputError(
      fmt::format("this CPU has no kernel '{}': choose from {}reference", name, usable));
}

std::unique_ptr<Engine> open_engine(std::shared_ptr<const Plan> plan, const Kernel& kernel,
                                    int threads) {
  return std::make_unique<CpuEngine>(std::move(plan), kernel, threads);
}

}  // namespace cpu

double cost_per_pixel(const Statistics& statistics, int64_t bins) {
  constexpr int64_t bins_of_a_cake = 20000;
  const bool is_cake = bins >= bins_of_a_cake;
  if (statistics.percentile) {
    const bool is_one_rank = statistics.percentile->low == statistics.percentile->high;
    return (is_one_rank && statistics.errors != ErrorModel::azimuthal ? 6 : 16) * (is_cake ? 2 : 1);
  }
  if (statistics.sigma_clip) return is_cake ? 6 : 4;
  if (!is_linear(statistics)) return is_cake ? 5 : 2;
  return is_cake ? 3 : 1;
}

std::vector<CpuKernel> cpu_kernels() {
  std::vector<CpuKernel> kernels;
  for (const auto [kernel, runs_here] : cpu::built_kernels()) {
    kernels.push_back({kernel->name, runs_here});
  }
  kernels.push_back({"reference", true});
  return kernels;
}

std::unique_ptr<Engine> open_cpu_engine(std::shared_ptr<const Plan> plan, std::string_view kernel,
                                        int threads) {
  if (kernel == "reference") return open_reference_engine(std::move(plan));
  return cpu::open_engine(std::move(plan), cpu::find_kernel(kernel), threads);
}

}  // namespace ringsum
