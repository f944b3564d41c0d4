// Integrator.sums: each bin's sums, before they are divided. The calling thread does the work.
#include <array>

#include "common/cores.hpp"
#include "engine/devices.hpp"
#include "engine/reference.hpp"
#include "library/plan_access.hpp"
#include "python/arrays.hpp"
#include "source/memory_source.hpp"

namespace ringsum::python {
namespace {

// With no error model the variance is Poisson's. `hybrid` gives that, and clips as `none` does.
std::shared_ptr<const Plan> with_variance(std::shared_ptr<const Plan> plan) {
  if (plan->reductions[0].has_errors()) return plan;
  const auto copy = std::const_pointer_cast<Plan>(copy_plan(*plan));
  copy->reductions[0].statistics.errors = ErrorModel::hybrid;
  return copy;
}

class Summer {
 public:
  Summer(const Integrator& integrator, const nb::dict& settings, int64_t rows, int64_t columns) {
    const Call call = call_from(settings);
    const nb::gil_scoped_release released;
    plan_ = PlanAccess::plan(integrator, {rows, columns}, call);
    // pyFAI's azimuthal errors depend on the pixels' order, which only sum_bins follows.
    if (plan_->pixel_rules.like_pyfai) return;
    plan_ = with_variance(plan_);
    const Options& options = integrator.options();
    engine_ = open_cpu_engine(plan_, options.kernel,
                              options.threads > 0 ? options.threads : allowed_cores());
  }

  // Five numbers for each bin of the first reduction, frame by frame. `variances` is empty, or has
  // the size of the frames.
  nb::object sum(nb::handle input, const nb::ndarray<const float, nb::c_contig>& variances) const {
    const Frames frames = frames_from(input);
    std::vector<std::array<double, 5>> found;
    {
      const nb::gil_scoped_release released;
      const MemorySource source(frames);
      const int64_t bins = plan_->reductions[0].bins();
      const int64_t step = engine_ ? engine_->batch_rows(1) : 1;
      const size_t pixels = variances.size() > 0 ? plan_->pixels() : 0;
      const std::unique_ptr<Worker> worker = engine_ ? engine_->make_worker() : nullptr;
      found.reserve(frames.count * bins);
      for (int64_t first = 0; first < frames.count; first += step) {
        const int64_t count = std::min(step, frames.count - first);
        const std::span own(variances.data() + first * pixels, count * pixels);
        const std::vector<BinSums> sums =
            worker ? on_engine(*worker, source, first, count, own) : by_pixel(source, first, own);
        for (int64_t frame = 0; frame < count; ++frame) {
          for (const BinSums& bin : std::span(sums).subspan(frame * plan_->bins(), bins)) {
            found.push_back({bin.signal, std::max(bin.variance, bin.least_variance), bin.norm,
                             bin.norm_squares, bin.count});
          }
        }
      }
    }
    return to_array<double>(std::move(found));
  }

 private:
  std::vector<BinSums> on_engine(Worker& worker, const Source& source, int64_t first, int64_t count,
                                 std::span<const float> variances) const {
    const std::vector<double> exposures(count, 1);
    std::vector<FrameOutcome> outcomes(count);
    std::vector<BinSums> sums(count * plan_->bins());
    Batch batch;
    batch.open_frame = [&](int64_t at) {
      return source.open_frame(first + at, plan_->pixel_rules);
    };
    batch.exposures = exposures;
    batch.outcomes = outcomes;
    batch.sums = sums;
    batch.variances = variances;
    worker.integrate(batch);
    for (const FrameOutcome& outcome : outcomes) {
      if (outcome.status != FrameStatus::integrated) throw RunError(outcome.cause);
    }
    return sums;
  }

  std::vector<BinSums> by_pixel(const Source& source, int64_t index,
                                std::span<const float> variance) const {
    const EncodedFrame frame = source.open_frame(index, plan_->pixel_rules);
    std::vector<uint8_t> pixels(frame.bytes->size());
    frame.bytes->read(0, pixels);
    return sum_bins(*plan_, pixels.data(), frame.format.type, variance);
  }

  std::shared_ptr<const Plan> plan_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace

void bind_sums(nb::module_& module) {
  nb::class_<Summer>(module, "Summer")
      .def(nb::init<const Integrator&, const nb::dict&, int64_t, int64_t>())
      .def("sum", &Summer::sum);
}

}  // namespace ringsum::python
