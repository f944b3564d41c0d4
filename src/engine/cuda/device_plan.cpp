#include "engine/cuda/device_plan.hpp"

#include <algorithm>

#include "common/parallel.hpp"
#include "engine/batch_rows.hpp"
#include "plan/bin_weights.hpp"
#include "plan/tiled_weights.hpp"

namespace ringsum::cuda {

template <class T>
T* DevicePlan::allocate(size_t count) {
  return reinterpret_cast<T*>(arrays_.emplace_back(device_array<uint8_t>(count * sizeof(T))).get());
}

template <class T>
const T* DevicePlan::upload(std::span<const T> values) {
  T* copy = allocate<T>(values.size());
  copy_async(copy, values.data(), values.size(), nullptr);
  return copy;
}

DevicePlan::DevicePlan(const Plan& plan, int threads) {
  const Statistics& statistics = plan.recipe.statistics;
  view_.pixels = plan.pixels();
  view_.bins = plan.bins();
  view_.active = reinterpret_cast<const uint32_t*>(upload<uint64_t>(plan.active));
  view_.norm = upload<float>(plan.norm);
  view_.dark = upload<float>(plan.recipe.corrections.dark.values);
  view_.variance = upload<float>(statistics.variance.values);
  view_.constants = upload<BinConstants>(plan.constants);
  view_.magnitudes = upload<BinConstants>(plan.magnitudes);
  view_.has_pedestal = plan.has_pedestal;
  view_.errors = statistics.errors;
  view_.empty = statistics.empty;
  if (statistics.sigma_clip) {
    view_.clip_iterations = statistics.sigma_clip->iterations;
    view_.clip_threshold = statistics.sigma_clip->threshold;
  }
  if (statistics.percentile) {
    view_.has_percentile = true;
    view_.percentile_low = statistics.percentile->low;
    view_.percentile_high = statistics.percentile->high;
  }
  if (is_single_pass(plan.recipe)) {
    upload_by_pixel(plan, threads);
    upload_by_tile(plan, threads);
  } else {
    upload_by_bin(plan, threads);
  }
  // A copy from ordinary memory has left its source on return, but may not have arrived.
  check(cudaStreamSynchronize(nullptr), "uploading the plan");
}

void DevicePlan::upload_by_pixel(const Plan& plan, int threads) {
  std::vector<uint32_t> band_first{0};
  for (const Plan::Band& band : plan.bands) {
    band_first.push_back(band_first.back() + band.weights.size());
  }
  auto* const weights = allocate<Weight>(band_first.back());
  for (size_t index = 0; index < plan.bands.size(); ++index) {
    const auto own = plan.bands[index].weights;
    copy_async(weights + band_first[index], own.data(), own.size(), nullptr);
  }
  Buffer<uint32_t> first(plan.pixels() + 1);
  parallel_for(std::ssize(plan.bands), threads, [&](int64_t index, int) {
    const auto own = plan.bands[index].first;
    std::transform(own.begin(), own.end() - 1, &first[index * Plan::band_pixels],
                   [&](uint32_t start) { return band_first[index] + start; });
  });
  first[plan.pixels()] = band_first.back();
  view_.pixel_weights = weights;
  view_.pixel_first = upload<uint32_t>(first);
}

void DevicePlan::upload_by_tile(const Plan& plan, int threads) {
  const TiledWeights tiled(plan, tile_pixels, threads);
  std::vector<uint32_t> first{0};
  for (const auto& tile : tiled.tiles()) first.push_back(first.back() + tile.quads.size());
  Buffer<Quad> quads(first.back());
  Buffer<uint32_t> bins(first.back());
  parallel_for(std::ssize(tiled.tiles()), threads, [&](int64_t index, int) {
    const TiledWeights::Tile& tile = tiled.tiles()[index];
    std::copy(tile.quads.begin(), tile.quads.end(), quads.data() + first[index]);
    uint32_t* next = bins.data() + first[index];
    for (const Run run : tile.runs) next = std::fill_n(next, run.quads, run.bin);
  });
  view_.tile_first = upload<uint32_t>(first);
  view_.quads = upload<Quad>(quads);
  view_.quad_bins = upload<uint32_t>(bins);
}

void DevicePlan::upload_by_bin(const Plan& plan, int threads) {
  const BinWeights weights(plan, threads);
  view_.bin_first = upload<uint32_t>(weights.first);
  view_.entry_pixel = upload<uint32_t>(weights.pixel);
  view_.entry_weight = upload<float>(weights.weight);
  view_.entry_norm = upload<float>(weights.norm);
  view_.entries = weights.pixel.size();
}

}  // namespace ringsum::cuda
