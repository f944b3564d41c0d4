#include "engine/reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "codec/bitshuffle.hpp"
#include "engine/batch_rows.hpp"
#include "engine/reference_statistics.hpp"

namespace ringsum {
namespace {

// A pixel, added up over those frames of a row in which it is valid.
struct Pixel {
  double raw = 0;
  double frames = 0;
  double exposure = 0;
};

template <class T>
void add_frame(const Plan& plan, const EncodedFrame& frame, double exposure,
               std::vector<Pixel>& image, FrameOutcome& outcome) {
  std::vector<uint8_t> stored(frame.bytes->size());
  frame.bytes->read(0, stored);
  std::vector<T> values(plan.pixels());
  if (frame.encoding == Encoding::raw) {
    std::memcpy(values.data(), stored.data(), stored.size());
  } else {
    decode_bitshuffle_lz4(stored, sizeof(T),
                          {reinterpret_cast<uint8_t*>(values.data()), values.size() * sizeof(T)});
  }
  const PixelRules rules = plan.pixel_rules;
  for (int64_t index = 0; index < plan.pixels(); ++index) {
    if (plan.weights(index).empty()) continue;
    Pixel& pixel = image[index];
    const PixelState state = judge_pixel(values[index], frame.format, rules);
    if (state == PixelState::overload) outcome.add_overload(index);
    if (state == PixelState::valid) {
      pixel = {pixel.raw + float(values[index]), pixel.frames + 1, pixel.exposure + exposure};
      outcome.may_be_negative |= double(values[index]) < 0;
    } else {
      ++outcome.invalid_pixels;
    }
  }
}

// `variances` are the row's own, or empty.
std::vector<std::vector<Sample>> sort_into_bins(const Plan& plan, const std::vector<Pixel>& image,
                                                std::span<const float> variances,
                                                const ErrorRules& rules, double row_exposure) {
  std::vector<std::vector<Sample>> bins(plan.bins());
  for (int64_t index = 0; index < plan.pixels(); ++index) {
    const Pixel& pixel = image[index];
    const PixelConstants known = plan.pixel_constants(index);
    const double supplied = variances.empty() ? known.variance : variances[index];
    if (pixel.frames == 0 || !(supplied >= 0)) continue;
    const double raw = float(pixel.raw);
    for (const Weight weight : plan.weights(index)) {
      bins[weight.bin].push_back({.weight = weight.value,
                                  .signal = raw - pixel.frames * known.dark,
                                  .norm = double(known.norm) * float(pixel.exposure / row_exposure),
                                  .variance = rules.is_poisson
                                                  ? std::fmax(raw, rules.least_pixel_variance)
                                                  : pixel.frames * supplied,
                                  .is_count = raw == std::floor(raw)});
    }
  }
  return bins;
}

// Calls take(bin, sample) in pixel order.
template <class T, class Take>
void visit_samples(const Plan& plan, const T* values, std::span<const float> variance,
                   const ErrorRules& errors, Take take) {
  const PixelRules rules = plan.pixel_rules;
  for (int64_t index = 0; index < plan.pixels(); ++index) {
    if (judge_pixel(values[index], {}, rules) != PixelState::valid) continue;
    const PixelConstants known = plan.pixel_constants(index);
    const double raw = float(values[index]);
    const double usual =
        errors.is_poisson ? std::fmax(raw, errors.least_pixel_variance) : known.variance;
    const double spread = variance.empty() ? usual : variance[index];
    if (!(spread >= 0)) continue;
    for (const Weight weight : plan.weights(index)) {
      take(weight.bin,
           Sample{weight.value, raw - known.dark, known.norm, spread, raw == std::floor(raw)});
    }
  }
}

// pyFAI's azimuthal variance, which depends on the pixels' order unless their weights are equal.
void add_to_running_spread(BinSums& sums, const Sample& sample) {
  const double norm = sample.weight * sample.norm, value = sample.signal / sample.norm;
  const BinSums before = sums;
  sums = {before.signal + sample.weight * sample.signal, before.variance, before.norm + norm,
          before.norm_squares + norm * norm, before.count + sample.weight};
  if (before.norm_squares == 0) return;
  sums.variance +=
      norm * norm * (before.signal / before.norm - value) * (sums.signal / sums.norm - value);
}

class ReferenceWorker final : public Worker {
 public:
  explicit ReferenceWorker(const Plan& plan) : plan_(plan) {}

  void integrate(const Batch& batch) override {
    const std::vector<ErrorRules> all_rules = error_rules(plan_, batch.kind());
    const size_t variances = batch.variances.empty() ? 0 : plan_.pixels();
    for (int64_t row = 0; row < batch.rows(); ++row) {
      const RowFrames frames = row_frames(batch, row);
      // Reductions agree on a pixel's variance, though not on what they do with it.
      auto bins = sort_into_bins(plan_, add_frames(batch, frames),
                                 batch.variances.subspan(row * variances, variances),
                                 all_rules.front(), frames.exposure);
      for (const ErrorRules& rules : all_rules) {
        for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
          store_bin(batch, row * plan_.bins() + bin, reduce_bin(std::move(bins[bin]), rules), rules,
                    frames.exposure);
        }
      }
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  std::vector<Pixel> add_frames(const Batch& batch, const RowFrames& frames) const {
    std::vector<Pixel> image(plan_.pixels());
    for (int64_t index = frames.first; index < frames.end; ++index) {
      const std::optional<EncodedFrame> frame = open_frame(plan_.pixels(), batch, index);
      if (!frame) continue;
      try {
        visit_pixel_type(frame->format.type, [&](auto zero) {
          add_frame<decltype(zero)>(plan_, *frame, batch.exposures[index], image,
                                    batch.outcomes[index]);
        });
      } catch (const FrameError& error) {
        record_failure(batch.outcomes[index], error);
      }
    }
    return image;
  }

  const Plan& plan_;
};

class ReferenceEngine final : public Engine {
 public:
  explicit ReferenceEngine(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}
  std::string device() const override { return "cpu"; }
  std::string kernel() const override { return "reference"; }
  int64_t batch_rows(int64_t /*frames_per_row*/) const override { return 1; }
  std::unique_ptr<Worker> make_worker() const override {
    return std::make_unique<ReferenceWorker>(*plan_);
  }

 private:
  std::shared_ptr<const Plan> plan_;
};

}  // namespace

std::unique_ptr<Engine> open_reference_engine(std::shared_ptr<const Plan> plan) {
  return std::make_unique<ReferenceEngine>(std::move(plan));
}

std::vector<BinSums> sum_bins(const Plan& plan, const void* pixels, PixelType type,
                              std::span<const float> variance) {
  ErrorRules rules(plan, plan.reductions.front(), {.has_variances = !variance.empty()});
  rules.has_errors = true;
  const auto visit = [&](auto take) {
    visit_pixel_type(type, [&](auto zero) {
      visit_samples(plan, static_cast<const decltype(zero)*>(pixels), variance, rules, take);
    });
  };
  std::vector<BinSums> sums(plan.bins());
  const bool is_filtered = rules.clip_iterations > 0 || rules.percentile;
  if (rules.reports_spread && rules.like_pyfai && !is_filtered) {
    visit([&](int64_t bin, const Sample& sample) { add_to_running_spread(sums[bin], sample); });
  } else if (rules.reports_spread || is_filtered) {
    std::vector<std::vector<Sample>> bins(plan.bins());
    visit([&](int64_t bin, const Sample& sample) { bins[bin].push_back(sample); });
    for (int64_t bin = 0; bin < plan.bins(); ++bin) {
      sums[bin] = to_bin_sums(reduce_bin(std::move(bins[bin]), rules), rules, 1);
    }
  } else {
    std::vector<Moments> bins(plan.bins());
    visit([&](int64_t bin, const Sample& sample) { add_sample(bins[bin], sample); });
    std::ranges::transform(bins, sums.begin(), [&](const Moments& bin) {
      return to_bin_sums({bin, rules.variance(bin, 0, false)}, rules, 1);
    });
  }
  for (BinSums& bin : sums) bin.variance = std::max(bin.variance, bin.least_variance);
  return sums;
}

}  // namespace ringsum
