#include "run/direct_engine.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "engine/batch_rows.hpp"
#include "engine/bin_result.hpp"
#include "engine/validity.hpp"
#include "geometry/widest_vectors.hpp"
#include "run/saturation.hpp"
#include "source/files/pixels.hpp"
#include "weights/build_plan.hpp"

namespace ringsum {
namespace {

using FourSums = double __attribute__((vector_size(32)));

// Moments, ordered so that a weight w takes two vector steps.
struct alignas(64) PackedMoments {
  FourSums linear;   // w times the signal, the norm and 1; and the number of pixels
  FourSums squares;  // w^2 times the variance, the squared norm and 1

  Moments unpacked() const {
    return {.signal = linear[0],
            .norm = linear[1],
            .weight = linear[2],
            .variance = squares[0],
            .norm_squares = squares[1],
            .weight_squares = squares[2],
            .pixels = linear[3]};
  }
};

// As Validity has it.
template <class T>
uint32_t validity_pattern(T value) {
  if constexpr (std::is_floating_point_v<T>) return std::bit_cast<uint32_t>(value);
  return uint32_t(int64_t(value));
}

class DirectWorker final : public Worker {
 public:
  // With a recipe, the plan's weights and norms are not used.
  explicit DirectWorker(const Plan& plan, std::optional<Recipe> recipe = {})
      : plan_(plan), recipe_(std::move(recipe)), rules_(error_rules(plan, {})) {}

  void integrate(const Batch& batch) override {
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const std::optional<EncodedFrame> frame = open_frame(plan_.pixels(), batch, row);
      if (!frame) continue;
      try {
        add_frame(*frame, batch.outcomes[row]);
        store_row(batch, row);
      } catch (const FrameError& error) {
        record_failure(batch.outcomes[row], error);
      }
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  void add_frame(const EncodedFrame& frame, FrameOutcome& outcome) {
    const uint8_t* const pixels = raw_pixels(frame, plan_.frame, scratch_);
    const Validity validity = make_validity(frame.format, plan_.pixel_rules);
    const uint32_t valid_below = validity.count > 0 ? validity.invalid[0].low : ~uint32_t{0};
    bins_.assign(plan_.bins(), PackedMoments());
    const auto add = [&](const WeightRow& part) {
      visit_pixel_type(frame.format.type, [&]<class T>(T) {
        with_widest_vectors(
            [&] { add_pixels<T>(part, pixels, frame.format, valid_below, outcome); });
      });
    };
    if (recipe_) {
      for_each_weight_row(*recipe_, add);
      if (plan_.flags_saturation && may_be_saturated(outcome, frame.format, plan_.pixels())) {
        throw PlanNeeded();
      }
      return;
    }
    int64_t first = 0;
    for (const Weights::Band& band : plan_.bands) {
      add({first, {&plan_.norm[first], band.first.size() - 1}, band});
      first += Weights::band_pixels;
    }
  }

  template <class T>
  [[gnu::noinline]] bool is_valid(T value, int64_t pixel, const PixelFormat& format,
                                  FrameOutcome& outcome) const {
    const PixelState state = judge_pixel(value, format, plan_.pixel_rules);
    if (state != PixelState::valid) ++outcome.invalid_pixels;
    if (state == PixelState::overload) outcome.add_overload(pixel);
    return state == PixelState::valid;
  }

  template <class T>
  void add_pixels(const WeightRow part, const uint8_t* pixels, const PixelFormat& format,
                  uint32_t valid_below, FrameOutcome& outcome) {
    PackedMoments* const bins = bins_.data();
    const std::span<const float> darks = plan_.dark.values, variances = plan_.variance.values;
    // Reductions agree on a pixel's variance.
    const bool is_poisson = rules_[0].is_poisson;
    const double least_variance = rules_[0].least_pixel_variance;
    for (int64_t at = 0; at < std::ssize(part.norms); ++at) {
      const uint32_t begin = part.band.first[at], end = part.band.first[at + 1];
      if (begin == end) continue;
      const int64_t pixel = part.first_pixel + at;
      T value;
      std::memcpy(&value, pixels + pixel * sizeof value, sizeof value);
      if (validity_pattern(value) >= valid_below) [[unlikely]] {
        if (!is_valid(value, pixel, format, outcome)) continue;
      }
      const double raw = float(value), norm = part.norms[at];
      const double signal = darks.empty() ? raw : raw - darks[pixel];
      const double variance = is_poisson ? std::max(raw, least_variance) : variances[pixel];
      const FourSums linear = {signal, norm, 1, 0}, squares = {variance, norm * norm, 1, 0};
      for (const Weight weight : part.band.weights.subspan(begin, end - begin)) {
        const double share = weight.value;
        PackedMoments& bin = bins[weight.bin];
        bin.linear += share * linear + FourSums{0, 0, 0, 1};
        bin.squares += share * share * squares;
      }
    }
  }

  void store_row(const Batch& batch, int64_t row) const {
    for (const ErrorRules& rules : rules_) {
      for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
        const Moments sums = bins_[bin].unpacked();
        store_bin(batch, row * plan_.bins() + bin, {sums, rules.variance(sums, 0, false)}, rules,
                  batch.exposures[row]);
      }
    }
  }

  const Plan& plan_;
  const std::optional<Recipe> recipe_;
  const std::vector<ErrorRules> rules_;
  std::vector<PackedMoments> bins_;
  PooledBuffer scratch_;
};

class DirectEngine final : public Engine {
 public:
  explicit DirectEngine(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}
  std::string device() const override { return "cpu"; }
  std::string kernel() const override { return "direct"; }
  int64_t batch_rows(int64_t /*frames_per_row*/) const override { return 1; }
  std::unique_ptr<Worker> make_worker() const override {
    return std::make_unique<DirectWorker>(*plan_);
  }

 private:
  std::shared_ptr<const Plan> plan_;
};

}  // namespace

std::unique_ptr<Engine> open_direct_engine(std::shared_ptr<const Plan> plan) {
  return std::make_unique<DirectEngine>(std::move(plan));
}

std::unique_ptr<Worker> make_planless_worker(Recipe recipe, const Plan& other_pose) {
  return std::make_unique<DirectWorker>(other_pose, std::move(recipe));
}

}  // namespace ringsum
