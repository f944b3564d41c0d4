// The CPU engine, and the choice of its kernel.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "common/error.hpp"
#include "engine/batch_rows.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/devices.hpp"
#include "engine/reference.hpp"

namespace ringsum {
namespace cpu {
namespace {

class CpuEngine final : public Engine {
 public:
  CpuEngine(std::shared_ptr<const Plan> plan, const Kernel& kernel, int threads)
      : plan_(std::move(plan)), kernel_(kernel) {
    if (integrates_while_decoding(plan_->recipe)) {
      tiled_.emplace(*plan_, tile_pixels, threads);
    } else {
      by_bin_.emplace(*plan_, threads);
    }
  }

  std::string device() const override { return "cpu"; }
  std::string kernel() const override { return kernel_.name; }
  int64_t batch_rows() const override {
    if (!tiled_) return 1;
    // Enough rows to leave no lane empty, or few of them.
    const int64_t frames = plan_->recipe.frames_per_row;
    return std::min(lanes / std::gcd<int64_t>(lanes, frames), 1 + 8 * lanes / frames);
  }

  std::unique_ptr<Worker> make_worker() const override {
    return tiled_ ? make_single_pass_worker(*plan_, *tiled_, kernel_)
                  : make_bin_by_bin_worker(*plan_, *by_bin_, kernel_);
  }

 private:
  std::shared_ptr<const Plan> plan_;
  const Kernel& kernel_;
  std::optional<TiledWeights> tiled_;
  std::optional<BinWeights> by_bin_;
};

}  // namespace

bool integrates_while_decoding(const Recipe& recipe) {
  const Statistics& statistics = recipe.statistics;
  const bool linear =
      statistics.errors == ErrorModel::none || statistics.errors == ErrorModel::variance;
  return is_single_pass(recipe) || (linear && !statistics.sigma_clip && !statistics.percentile);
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

std::unique_ptr<Engine> open_engine(std::shared_ptr<const Plan> plan, const Kernel& kernel,
                                    int threads) {
  return std::make_unique<CpuEngine>(std::move(plan), kernel, threads);
}

}  // namespace cpu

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
  std::string usable;
  for (const auto [built, runs_here] : cpu::built_kernels()) {
    if (!runs_here) continue;
    if (kernel.empty() || kernel == built->name) {
      return cpu::open_engine(std::move(plan), *built, threads);
    }
    usable += fmt::format("{}, ", built->name);
  }
  throw InputError(
      fmt::format("this CPU has no kernel '{}': choose from {}reference", kernel, usable));
}

}  // namespace ringsum
