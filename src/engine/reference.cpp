#include "engine/reference.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "codec/bitshuffle.hpp"
#include "engine/batch_rows.hpp"
#include "engine/reference_statistics.hpp"
#include "plan/dummy.hpp"

namespace ringsum {
namespace {

// A pixel, added up over those frames of a row in which it is valid.
struct Pixel {
  double raw = 0;
  double frames = 0;
  double exposure = 0;
};

template <class T>
bool is_valid(T value, const PixelFormat& format, const std::optional<Dummy>& dummy) {
  if (std::is_unsigned_v<T> && value == std::numeric_limits<T>::max()) return false;
  if (dummy && is_dummy(float(value), *dummy)) return false;
  return std::isfinite(double(value)) && !(value < format.lowest_valid) &&
         !(value > format.highest_valid);
}

// Returns the number of invalid pixels.
template <class T>
int64_t add_frame(const Plan& plan, const EncodedFrame& frame, double exposure,
                  std::vector<Pixel>& image) {
  std::vector<uint8_t> stored(frame.bytes->size());
  frame.bytes->read(0, stored);
  std::vector<T> values(plan.pixels());
  if (frame.encoding == Encoding::raw) {
    std::memcpy(values.data(), stored.data(), stored.size());
  } else {
    decode_bitshuffle_lz4(stored, sizeof(T),
                          {reinterpret_cast<uint8_t*>(values.data()), values.size() * sizeof(T)});
  }
  const std::optional<Dummy> dummy = dummy_for<T>(plan.recipe);
  int64_t invalid = 0;
  for (int64_t index = 0; index < plan.pixels(); ++index) {
    if (plan.weights(index).empty()) continue;
    Pixel& pixel = image[index];
    if (is_valid(values[index], frame.format, dummy)) {
      pixel = {pixel.raw + float(values[index]), pixel.frames + 1, pixel.exposure + exposure};
    } else {
      ++invalid;
    }
  }
  return invalid;
}

std::vector<std::vector<Sample>> sort_into_bins(const Plan& plan, const std::vector<Pixel>& image,
                                                double row_exposure) {
  const bool supplied = plan.recipe.statistics.errors == ErrorModel::variance;
  std::vector<std::vector<Sample>> bins(plan.bins());
  for (int64_t index = 0; index < plan.pixels(); ++index) {
    const Pixel& pixel = image[index];
    if (pixel.frames == 0) continue;
    const PixelConstants known = plan.pixel_constants(index);
    const double raw = float(pixel.raw);
    for (const Weight weight : plan.weights(index)) {
      bins[weight.bin].push_back(
          {.weight = weight.value,
           .signal = raw - pixel.frames * known.dark,
           .norm = double(known.norm) * float(pixel.exposure / row_exposure),
           .variance = supplied ? pixel.frames * known.variance : std::max(raw, 1.0)});
    }
  }
  return bins;
}

// Calls take(bin, sample) in pixel order.
template <class T, class Take>
void visit_samples(const Plan& plan, const T* values, std::span<const float> variance, Take take) {
  const std::optional<Dummy> dummy = dummy_for<T>(plan.recipe);
  const bool supplied = plan.recipe.statistics.errors == ErrorModel::variance;
  for (int64_t index = 0; index < plan.pixels(); ++index) {
    if (!is_valid(values[index], PixelFormat{}, dummy)) continue;
    const PixelConstants known = plan.pixel_constants(index);
    const double raw = float(values[index]);
    const double usual = supplied ? known.variance : std::max(raw, 1.0);
    const double spread = variance.empty() ? usual : variance[index];
    if (!(spread >= 0)) continue;
    for (const Weight weight : plan.weights(index)) {
      take(weight.bin, Sample{weight.value, raw - known.dark, known.norm, spread});
    }
  }
}

class ReferenceWorker final : public Worker {
 public:
  explicit ReferenceWorker(const Plan& plan) : plan_(plan) {}

  void integrate(const Batch& batch) override {
    for (int64_t row = 0; row < row_count(plan_, batch); ++row) {
      const RowFrames frames = row_frames(plan_, batch, row);
      auto bins = sort_into_bins(plan_, add_frames(batch, frames), frames.exposure);
      for (int64_t bin = 0; bin < plan_.bins(); ++bin) {
        const auto [intensity, error] =
            reduce_bin(std::move(bins[bin]), plan_.recipe.statistics, frames.exposure);
        batch.intensity[row * plan_.bins() + bin] = intensity;
        if (!batch.errors.empty()) batch.errors[row * plan_.bins() + bin] = error;
      }
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  std::vector<Pixel> add_frames(const Batch& batch, const RowFrames& frames) const {
    std::vector<Pixel> image(plan_.pixels());
    for (int64_t index = frames.first; index < frames.end; ++index) {
      const std::optional<EncodedFrame> frame = open_frame(plan_, batch, index);
      if (!frame) continue;
      try {
        batch.outcomes[index].invalid_pixels = visit_pixel_type(frame->format.type, [&](auto zero) {
          return add_frame<decltype(zero)>(plan_, *frame, batch.exposures[index], image);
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
  int64_t batch_rows() const override { return 1; }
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
  const auto visit = [&](auto take) {
    visit_pixel_type(type, [&](auto zero) {
      visit_samples(plan, static_cast<const decltype(zero)*>(pixels), variance, take);
    });
  };
  const Statistics& statistics = plan.recipe.statistics;
  std::vector<BinSums> sums(plan.bins());
  if (statistics.sigma_clip || statistics.percentile ||
      statistics.errors == ErrorModel::azimuthal) {
    std::vector<std::vector<Sample>> bins(plan.bins());
    visit([&](int64_t bin, const Sample& sample) { bins[bin].push_back(sample); });
    for (int64_t bin = 0; bin < plan.bins(); ++bin) {
      sums[bin] = sum_bin(std::move(bins[bin]), statistics);
    }
  } else {
    visit([&](int64_t bin, const Sample& sample) { sums[bin].add(sample); });
  }
  return sums;
}

}  // namespace ringsum
