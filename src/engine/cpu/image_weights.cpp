#include "engine/cpu/image_weights.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "common/parallel.hpp"
#include "engine/cpu/bin_pixels.hpp"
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

ImageWeights::ImageWeights(const Plan& plan, const BinKernel& kernel, int threads)
    : first_block{0}, slots(plan.bands.size() * Plan::band_pixels / chunk_pixels, no_slot) {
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

  const int64_t bins = plan.bins();
  for (int64_t bin = 0; bin < bins; ++bin) {
    first_block.push_back(first_block.back() +
                          (first[bin + 1] - first[bin] + block_pixels - 1) / block_pixels);
  }
  block_constants = Buffer<Moments>(first_block.back());
  const int64_t parts = 8 * int64_t{threads};
  parallel_for(parts, threads, [&](int64_t part, int) {
    for (int64_t bin = bins * part / parts; bin < bins * (part + 1) / parts; ++bin) {
      const BinPixels pixels = pixels_of(bin);
      for (size_t at = 0; at < pixels.count; at += block_pixels) {
        block_constants[first_block[bin] + at / block_pixels] =
            kernel.sum_constants(block_of(pixels, at));
      }
    }
  });
}

BinPixels ImageWeights::pixels_of(int64_t bin) const {
  const auto entries = [&](const Buffer<float>& all) {
    return all.empty() ? nullptr : &all[first[bin]];
  };
  return {.count = first[bin + 1] - first[bin],
          .weight = entries(weight),
          .norm = entries(norm),
          .dark = entries(dark),
          .variance = entries(variance)};
}

int64_t ImageWeights::bytes() const {
  const size_t words =
      2 * first.size() + 3 * position.size() + dark.size() + variance.size() + slots.size();
  return int64_t(words * sizeof(uint32_t) + block_constants.size() * sizeof(Moments));
}

}  // namespace ringsum::cpu
