// A plan made of pyFAI's sparse matrix, for ringsum.patch_pyfai. pyFAI hands over one frame at a
// time, so the calling thread does the work, on the CPU.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/cores.hpp"
#include "engine/cpu/column_sums.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/devices.hpp"
#include "engine/reference.hpp"
#include "plan/plan.hpp"
#include "python/binding.hpp"

namespace ringsum::python {
namespace {

template <class T>
using Contiguous = nb::ndarray<T, nb::c_contig>;

template <class T>
std::span<T> span_of(const Contiguous<T>& values) {
  return {values.data(), values.size()};
}

constexpr size_t sums_per_bin = sizeof(BinSums) / sizeof(double);

class BorrowedPixels final : public FrameBytes {
 public:
  explicit BorrowedPixels(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  size_t size() const override { return bytes_.size(); }
  void read(size_t offset, std::span<uint8_t> out) const override {
    std::copy_n(&bytes_[offset], out.size(), out.data());
  }
  const uint8_t* data() const override { return bytes_.data(); }

 private:
  std::span<const uint8_t> bytes_;
};

EncodedFrame borrowed_frame(const Contiguous<const uint8_t>& pixels, int pixel_type) {
  return {Encoding::raw,
          {static_cast<PixelType>(pixel_type)},
          std::make_shared<BorrowedPixels>(span_of(pixels))};
}

// From a ringsum._csr.Settings.
Statistics statistics_from(nb::handle settings) {
  Statistics statistics;
  statistics.errors = static_cast<ErrorModel>(nb::cast<int>(settings.attr("errors")));
  if (const nb::object clip = settings.attr("sigma_clip"); !clip.is_none()) {
    statistics.sigma_clip = {nb::cast<double>(clip[0]), nb::cast<int>(clip[1])};
  }
  if (nb::cast<bool>(settings.attr("is_median"))) statistics.percentile = {50, 50};
  return statistics;
}

PixelRules rules_from(nb::handle settings) {
  PixelRules rules;
  rules.keep_overloads = true;
  rules.like_pyfai = true;
  if (const nb::object dummy = settings.attr("dummy"); !dummy.is_none()) {
    const double value = nb::cast<double>(dummy[0]);
    if (std::isfinite(value)) rules.dummy = {value, nb::cast<double>(dummy[1])};
  }
  return rules;
}

class CsrPlan {
 public:
  // A pixel whose norm is 0 is left out. `dark` may be empty.
  CsrPlan(const Contiguous<const int32_t>& indptr, const Contiguous<const int32_t>& indices,
          const Contiguous<const float>& weights, const Contiguous<const float>& norm,
          const Contiguous<const float>& dark, nb::handle settings)
      : statistics_(statistics_from(settings)) {
    PixelTerms terms;
    terms.pixel_rules = rules_from(settings);
    const nb::gil_scoped_release released;
    const Shape frame{1, int64_t(norm.size())};
    terms.norm = Buffer<float>(norm.size());
    std::ranges::copy(span_of(norm), terms.norm.begin());
    if (dark.size() > 0) terms.dark = Image<float>{frame, {dark.data(), dark.data() + dark.size()}};
    std::vector<uint8_t> mask(norm.size());
    mask_unusable(terms, mask);
    Weights matrix = from_csr({span_of(indptr), span_of(indices), span_of(weights)}, frame, mask);

    Reduction reduction;
    reduction.axes.emplace_back().centres.resize(matrix.bins());
    reduction.statistics = statistics_;
    const int threads = allowed_cores();
    plan_ = make_plan(std::move(matrix), std::move(terms), {reduction}, threads);
    if (!has_running_spread()) engine_ = open_cpu_engine(plan_, "", threads);
  }

  // As `integrate`, for a plain mean with Poisson errors or none. `sums` gets a row for each of the
  // first five members of BinSums.
  int64_t integrate_columns(const Contiguous<const uint8_t>& pixels, int pixel_type,
                            double exposure, float empty, const Contiguous<double>& sums,
                            const Contiguous<float>& quotients) {
    const auto sum = [&](int64_t row) { return sums.data() + row * plan_->bins(); };
    const auto quotient = [&](int64_t row) { return quotients.data() + row * plan_->bins(); };
    std::unique_ptr<cpu::ColumnWorker> worker = std::move(idle_column_worker_);
    FrameOutcome outcome;
    {
      const nb::gil_scoped_release released;
      const cpu::ColumnPlan& shared = column_plan_.get(
          [&] { return std::make_unique<cpu::ColumnPlan>(*plan_, allowed_cores()); });
      if (!worker) worker = std::make_unique<cpu::ColumnWorker>(shared, cpu::find_kernel(""));
      outcome = worker->integrate(
          borrowed_frame(pixels, pixel_type), exposure, empty,
          {sum(0), sum(1), sum(2), sum(3), sum(4), quotient(0), quotient(1), quotient(2)});
      if (outcome.status != FrameStatus::integrated) throw RunError(outcome.cause);
    }
    idle_column_worker_ = std::move(worker);
    return outcome.invalid_pixels;
  }

  // Fills `sums` with a BinSums for each bin, and the rows of `quotients` with the intensity, its
  // standard error and the pixels' deviation. `variance` may be empty. Returns the invalid pixels.
  int64_t integrate(const Contiguous<const uint8_t>& pixels, int pixel_type,
                    const Contiguous<const float>& variance, double exposure, float empty,
                    const Contiguous<double>& sums, const Contiguous<float>& quotients) {
    const auto type = static_cast<PixelType>(pixel_type);
    const std::span<BinSums> bins(reinterpret_cast<BinSums*>(sums.data()), plan_->bins());
    // The GIL guards idle_worker_. A thread that finds it taken makes its own.
    std::unique_ptr<Worker> worker = std::move(idle_worker_);
    FrameOutcome outcome;
    {
      const nb::gil_scoped_release released;
      if (has_running_spread()) {
        std::ranges::copy(sum_bins(*plan_, pixels.data(), type, {}), bins.begin());
        for (BinSums& bin : bins) {
          bin.norm *= exposure;
          bin.norm_squares *= exposure * exposure;
        }
      } else {
        Batch batch;
        batch.open_frame = [&](int64_t) { return borrowed_frame(pixels, pixel_type); };
        batch.exposures = {&exposure, 1};
        batch.outcomes = {&outcome, 1};
        batch.sums = bins;
        batch.variances = span_of(variance);
        if (!worker) worker = engine_->make_worker();
        worker->integrate(batch);
        if (outcome.status != FrameStatus::integrated) throw RunError(outcome.cause);
      }
      divide(bins, empty, quotients.data());
    }
    idle_worker_ = std::move(worker);
    return outcome.invalid_pixels;
  }

 private:
  // pyFAI's azimuthal errors depend on the pixels' order, which only sum_bins follows.
  bool has_running_spread() const {
    return statistics_.errors == ErrorModel::azimuthal && !statistics_.sigma_clip;
  }

  void divide(std::span<const BinSums> bins, float empty, float* intensity) const {
    float* const sem = intensity + bins.size();
    float* const deviation = sem + bins.size();
    // With no error model, pyFAI's errors are `empty`, but those of its medfilt are 0.
    const bool has_errors = statistics_.errors != ErrorModel::none || statistics_.percentile;
    if (!has_errors) std::fill_n(sem, 2 * bins.size(), empty);
    for (size_t at = 0; at < bins.size(); ++at) {
      const BinSums& bin = bins[at];
      const bool has_pixels = bin.norm_squares > 0;
      intensity[at] = has_pixels ? float(bin.signal / bin.norm) : empty;
      if (!has_errors) continue;
      sem[at] = has_pixels ? float(std::sqrt(bin.variance) / bin.norm) : empty;
      deviation[at] = has_pixels ? float(std::sqrt(bin.variance / bin.norm_squares)) : empty;
    }
  }

  Statistics statistics_;
  std::shared_ptr<const Plan> plan_;
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Worker> idle_worker_;
  Lazy<cpu::ColumnPlan> column_plan_;
  std::unique_ptr<cpu::ColumnWorker> idle_column_worker_;
};

}  // namespace

void bind_csr_plan(nb::module_& module) {
  using Indices = const Contiguous<const int32_t>&;
  using Floats = const Contiguous<const float>&;
  module.attr("sums_per_bin") = sums_per_bin;
  nb::class_<CsrPlan>(module, "CsrPlan")
      .def(nb::init<Indices, Indices, Floats, Floats, Floats, nb::handle>())
      .def("integrate_columns", &CsrPlan::integrate_columns)
      .def("integrate", &CsrPlan::integrate);
}

}  // namespace ringsum::python
