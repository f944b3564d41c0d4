#include "engine/cpu/image_weights.hpp"

#include <utility>

#include "common/parallel.hpp"
#include "engine/cpu/bin_kernel.hpp"
#include "plan/bin_weights.hpp"

namespace ringsum::cpu {
namespace {

Buffer<float> for_each_entry(const SharedImage<float>& image, const BinWeights& weights,
                             int threads) {
  if (image.empty()) return {};
  Buffer<float> values(weights.pixel.size());
  const int64_t entries = weights.first.back();
  parallel_for(threads, threads, [&](int64_t part, int) {
    for (int64_t at = entries * part / threads; at < entries * (part + 1) / threads; ++at) {
      values[at] = image.values[weights.pixel[at]];
    }
  });
  return values;
}

}  // namespace

ImageWeights::ImageWeights(const Plan& plan, int threads)
    : slots(plan.bands.size() * Plan::band_pixels / chunk_pixels, no_slot) {
  BinWeights by_bin(plan, threads, bin_padding);
  dark = for_each_entry(plan.dark, by_bin, threads);
  variance = for_each_entry(plan.variance, by_bin, threads);
  first = std::move(by_bin.first);
  position = std::move(by_bin.pixel);
  weight = std::move(by_bin.weight);
  norm = std::move(by_bin.norm);
  largest_bin = by_bin.largest_bin;

  uint32_t used = 0;
  for (uint32_t& pixel : std::span(position.data(), first.back())) {
    uint32_t& slot = slots[pixel / chunk_pixels];
    const bool is_new = slot == no_slot;
    slot = is_new ? used : slot;
    used += is_new;
    pixel = slot * chunk_pixels + pixel % chunk_pixels;
  }
  records = used * chunk_pixels;
}

int64_t ImageWeights::bytes() const {
  return int64_t(sizeof(float) * (first.size() + 3 * position.size() + dark.size() +
                                  variance.size() + slots.size()));
}

}  // namespace ringsum::cpu
