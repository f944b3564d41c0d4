#include "plan/tiled_weights.hpp"

#include <algorithm>

#include "common/parallel.hpp"
#include "plan/plan.hpp"

namespace ringsum {
namespace {

// A counting sort that touches only the bins present in the tile. One for each thread.
class TileSorter {
 public:
  void sort(const Plan& plan, int64_t first_pixel, int64_t end_pixel) {
    if (places_.empty()) places_ = Buffer<uint32_t>(plan.bins());
    const Plan::Band& band = plan.bands[first_pixel / Plan::band_pixels];
    const uint32_t* first = &band.first[first_pixel % Plan::band_pixels];
    const int64_t pixels = end_pixel - first_pixel;

    bins_.clear();
    for (uint32_t index = first[0]; index < first[pixels]; ++index) {
      const uint32_t bin = band.weights[index].bin;
      if (places_[bin]++ == 0) bins_.push_back(bin);
    }
    sort_bins();
    lay_out_runs();

    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      for (uint32_t index = first[pixel]; index < first[pixel + 1]; ++index) {
        const Weight weight = band.weights[index];
        const uint32_t place = places_[weight.bin]++;
        quads[place / 4].offset[place % 4] = pixel * 4;
        quads[place / 4].weight[place % 4] = weight.value;
      }
    }
    for (const uint32_t bin : bins_) {
      for (uint32_t place = places_[bin]; place % 4 != 0; ++place) {
        quads[place / 4].offset[place % 4] = quads[place / 4].offset[0];
        quads[place / 4].weight[place % 4] = 0;
      }
      places_[bin] = 0;
    }
  }

  std::vector<Run> runs;
  std::vector<Quad> quads;

 private:
  // A pattern's tile reaches most of the bins in a range, and listing those beats sorting them.
  void sort_bins() {
    if (bins_.empty()) return;
    const auto [first, last] = std::ranges::minmax(bins_);
    if (last - first > 4 * bins_.size()) return std::sort(bins_.begin(), bins_.end());
    bins_.clear();
    for (uint32_t bin = first; bin <= last; ++bin) {
      if (places_[bin] != 0) bins_.push_back(bin);
    }
  }

  // Turns each bin's count into the place of its first weight.
  void lay_out_runs() {
    runs.clear();
    uint32_t total = 0;
    for (const uint32_t bin : bins_) {
      const uint32_t needed = (places_[bin] + 3) / 4;
      places_[bin] = total * 4;
      total += needed;
      for (uint32_t done = 0; done < needed; done += Run::max_quads) {
        runs.push_back({bin, std::min(Run::max_quads, needed - done)});
      }
    }
    quads.resize(total);
  }

  Buffer<uint32_t> places_;  // for each bin; all 0 between tiles
  std::vector<uint32_t> bins_;
};

}  // namespace

TiledWeights::TiledWeights(const Plan& plan, int64_t tile_pixels, int threads)
    : tiles_((plan.pixels() + tile_pixels - 1) / tile_pixels) {
  const int64_t tiles_per_band = Plan::band_pixels / tile_pixels;
  std::vector<TileSorter> sorters(threads);
  parallel_for(std::ssize(plan.bands), threads, [&](int64_t band, int worker) {
    TileSorter& sorter = sorters[worker];
    const int64_t end = std::min<int64_t>(std::ssize(tiles_), (band + 1) * tiles_per_band);
    for (int64_t tile = band * tiles_per_band; tile < end; ++tile) {
      sorter.sort(plan, tile * tile_pixels, std::min(plan.pixels(), (tile + 1) * tile_pixels));
      tiles_[tile] = {storage_.keep<Run>(sorter.runs), storage_.keep<Quad>(sorter.quads)};
    }
  });
}

}  // namespace ringsum
