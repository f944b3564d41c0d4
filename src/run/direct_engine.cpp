#include "run/direct_engine.hpp"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "engine/batch_rows.hpp"
#include "engine/bin_result.hpp"
#include "source/files/pixels.hpp"

namespace ringsum {
namespace {

class DirectWorker final : public Worker {
 public:
  explicit DirectWorker(const Plan& plan) : plan_(plan), rules_(error_rules(plan, {})) {}

  void integrate(const Batch& batch) override {
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const std::optional<EncodedFrame> frame = open_frame(plan_.pixels(), batch, row);
      if (!frame) continue;
      try {
        const uint8_t* const pixels = raw_pixels(*frame, plan_.frame, scratch_);
        visit_pixel_type(frame->format.type, [&]<class T>(T) {
          add_pixels<T>(pixels, frame->format, batch.outcomes[row]);
        });
        store_row(batch, row);
      } catch (const FrameError& error) {
        record_failure(batch.outcomes[row], error);
      }
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  template <class T>
  void add_pixels(const uint8_t* pixels, const PixelFormat format, FrameOutcome& outcome) {
    bins_.assign(plan_.bins(), {});
    Moments* const bins = bins_.data();
    const PixelRules pixel_rules = plan_.pixel_rules;
    // Reductions agree on a pixel's variance.
    const bool is_poisson = rules_[0].is_poisson;
    const double least_variance = rules_[0].least_pixel_variance;
    for (int64_t pixel = 0, end = plan_.pixels(); pixel < end; ++pixel) {
      const std::span<const Weight> weights = plan_.weights(pixel);
      if (weights.empty()) continue;
      T value;
      std::memcpy(&value, pixels + pixel * sizeof value, sizeof value);
      const PixelState state = judge_pixel(value, format, pixel_rules);
      if (state != PixelState::valid) {
        ++outcome.invalid_pixels;
        if (state == PixelState::overload) outcome.add_overload(pixel);
        continue;
      }
      const PixelConstants known = plan_.pixel_constants(pixel);
      const double raw = float(value), signal = raw - known.dark;
      const double variance = is_poisson ? std::max(raw, least_variance) : known.variance;
      for (const Weight weight : weights) {
        const double share = weight.value, norm = share * known.norm;
        Moments& bin = bins[weight.bin];
        bin.signal += share * signal;
        bin.norm += norm;
        bin.weight += share;
        bin.variance += share * share * variance;
        bin.norm_squares += norm * norm;
        bin.weight_squares += share * share;
        bin.pixels += 1;
      }
    }
  }

  void store_row(const Batch& batch, int64_t row) const {
    for (const ErrorRules& rules : rules_) {
      for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
        const Moments& sums = bins_[bin];
        store_bin(batch, row * plan_.bins() + bin, {sums, rules.variance(sums, 0, false)}, rules,
                  batch.exposures[row]);
      }
    }
  }

  const Plan& plan_;
  const std::vector<ErrorRules> rules_;
  std::vector<Moments> bins_;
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

}  // namespace ringsum
