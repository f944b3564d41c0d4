#include "plan/plan.hpp"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "common/image.hpp"
#include "common/parallel.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

void check_terms(const PixelTerms& terms, Shape frame) {
  const auto check_size = [&](size_t size, const char* role) {
    if (int64_t(size) == frame.pixels()) return;
    throw InputError(
        fmt::format("the {} has {} pixels, but the frames are {}", role, size, to_string(frame)));
  };
  check_size(terms.norm.size(), "normalization");
  if (!terms.dark.empty()) check_size(terms.dark.values.size(), "dark image");
  if (!terms.variance.empty()) check_size(terms.variance.values.size(), "variance image");
  if (std::ranges::any_of(terms.variance.values, [](float value) { return std::isinf(value); })) {
    throw InputError("the variance image holds an infinite value");
  }
}

void place_reductions(Plan& plan) {
  int64_t bins = 0;
  for (Reduction& reduction : plan.reductions) {
    if ((reduction.statistics.errors == ErrorModel::variance) == plan.variance.empty()) {
      throw InputError("a variance image and the error model 'variance' need each other");
    }
    reduction.first_bin = bins;
    bins += reduction.bins();
  }
  if (bins != plan.bins()) {
    throw InputError(fmt::format("the axes have {} bins, but the weights {}", bins, plan.bins()));
  }
}

void mark_active(Plan& plan, int threads) {
  plan.active = Buffer<uint64_t>(plan.bands.size() * Plan::band_pixels / 64);
  parallel_for(std::ssize(plan.bands), threads, [&](int64_t band, int) {
    const std::span<const uint32_t> first = plan.bands[band].first;
    const int64_t pixels = std::ssize(first) - 1;
    for (int64_t word = 0; word < pixels; word += 64) {
      uint64_t bits = 0;
      for (int64_t at = std::min(word + 64, pixels); at > word; --at) {
        bits = 2 * bits + (first[at] > first[at - 1]);
      }
      plan.active[(band * Plan::band_pixels + word) / 64] = bits;
    }
  });
}

// Sums a fixed number of parts and adds them in order, whatever the number of threads.
void sum_constants(Plan& plan, int threads) {
  struct Sums {
    BinConstants value, magnitude;
  };
  const int64_t part_count = std::clamp<int64_t>((int64_t{1} << 20) / plan.bins(), 1, 16);
  std::vector<Buffer<Sums>> parts(part_count);
  // Otherwise no term is negative, and the sums are their own magnitudes.
  const bool has_signs = plan.may_be_negative || !plan.dark.empty();
  parallel_for(part_count, threads, [&](int64_t part, int) {
    parts[part] = Buffer<Sums>(plan.bins());
    Sums* sums = parts[part].data();
    const int64_t end = plan.pixels() * (part + 1) / part_count;
    for (int64_t pixel = plan.pixels() * part / part_count; pixel < end; ++pixel) {
      const PixelConstants known = plan.pixel_constants(pixel);
      for (const Weight weight : plan.weights(pixel)) {
        const BinConstants term = known.times(weight.value);
        Sums& sum = sums[weight.bin];
        sum.value = sum.value + term;
        if (!has_signs) continue;
        sum.magnitude.norm += std::abs(term.norm);
        sum.magnitude.dark += std::abs(term.dark);
      }
    }
  });
  plan.constants.resize(plan.bins());
  plan.magnitudes.resize(plan.bins());
  for (int64_t bin = 0; bin < plan.bins(); ++bin) {
    for (const Buffer<Sums>& part : parts) {
      plan.constants[bin] = plan.constants[bin] + part[bin].value;
      plan.magnitudes[bin] = plan.magnitudes[bin] + part[bin].magnitude;
    }
    if (!has_signs) plan.magnitudes[bin] = plan.constants[bin];
    plan.magnitudes[bin].variance = plan.constants[bin].variance;
    plan.magnitudes[bin].weights = plan.constants[bin].weights;
  }
}

// Photon counters have next to no dark; integrating detectors have hundreds of counts.
bool has_pedestal(const Plan& plan) {
  constexpr double pedestal_counts = 64;
  const std::span<const float> dark = plan.dark.values;
  double total = 0;
  int64_t pixels = 0;
  for (int64_t pixel = 0; pixel < std::ssize(dark); ++pixel) {
    if ((plan.active[pixel / 64] >> pixel % 64 & 1) == 0) continue;
    total += std::abs(dark[pixel]);
    ++pixels;
  }
  return total > pedestal_counts * pixels;
}

template <class T>
Buffer<T> copy_of(const Buffer<T>& buffer) {
  Buffer<T> copy(buffer.size());
  std::ranges::copy(buffer, copy.begin());
  return copy;
}

Image<float> copy_of(const SharedImage<float>& image) {
  return {image.shape, {image.values.begin(), image.values.end()}};
}

}  // namespace

int64_t Plan::bytes() const {
  return weight_count() * int64_t{sizeof(Weight)} + pixels() * int64_t{sizeof(uint32_t)} +
         int64_t((norm.size() + dark.values.size() + variance.values.size()) * sizeof(float) +
                 active.size() * sizeof(uint64_t) + 2 * constants.size() * sizeof(BinConstants));
}

void mask_unusable(const PixelTerms& terms, std::span<uint8_t> mask, int64_t first_pixel) {
  const auto require = [&](std::span<const float> values, auto test) {
    if (values.empty()) return;
    const float* const own = values.data() + first_pixel;
    uint8_t* const masked = mask.data();
    for (size_t at = 0, end = mask.size(); at < end; ++at) masked[at] |= !test(own[at]);
  };
  require(terms.norm, [](float norm) { return norm != 0 && std::isfinite(norm); });
  require(terms.dark.values, [](float dark) { return std::isfinite(dark); });
  require(terms.variance.values, [](float variance) { return variance >= 0; });
}

std::shared_ptr<const Plan> make_plan(Weights weights, PixelTerms terms,
                                      std::vector<Reduction> reductions, int threads) {
  check_terms(terms, weights.frame);
  auto plan = std::make_shared<Plan>(std::move(weights), std::move(terms));
  plan->reductions = std::move(reductions);
  place_reductions(*plan);
  mark_active(*plan, threads);
  sum_constants(*plan, threads);
  plan->has_pedestal = has_pedestal(*plan);
  return plan;
}

std::shared_ptr<const Plan> copy_plan(const Plan& plan) {
  Weights weights(plan.frame, plan.bins());
  weights.may_be_negative = plan.may_be_negative;
  for (int64_t band = 0; band < std::ssize(plan.bands); ++band) {
    weights.set_band(band, plan.bands[band].first, plan.bands[band].weights);
  }
  auto copy = std::make_shared<Plan>(
      std::move(weights), PixelTerms{copy_of(plan.norm), copy_of(plan.dark), copy_of(plan.variance),
                                     plan.pixel_rules, plan.flags_saturation});
  copy->reductions = plan.reductions;
  copy->active = copy_of(plan.active);
  copy->constants = plan.constants;
  copy->magnitudes = plan.magnitudes;
  copy->has_pedestal = plan.has_pedestal;
  return copy;
}

}  // namespace ringsum
