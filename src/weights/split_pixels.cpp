#include "weights/split_pixels.hpp"

#include <algorithm>
#include <atomic>

#include "common/parallel.hpp"
#include "geometry/pixel_locator.hpp"
#include "weights/splitting.hpp"

namespace ringsum {
namespace {

// One for each thread.
class BandBuilder {
 public:
  BandBuilder(const Recipe& recipe, const Grid& grid)
      : locator_(recipe.geometry, recipe.frame, recipe.binning.unit, recipe.flip_rows,
                 Splitter::request(grid, recipe.binning.split)),
        splitter_(grid, recipe, locator_) {}

  void build(int64_t band, const Mask& mask, Weights& weights) {
    const int64_t columns = weights.frame.columns;
    const int64_t begin = band * Weights::band_pixels;
    const int64_t end = std::min(weights.pixels(), begin + Weights::band_pixels);
    first_.assign(end - begin + 1, 0);
    list_.shorten(0);
    for (int64_t pixel = begin; pixel < end;) {
      const int64_t column = pixel % columns;
      const int64_t count = std::min(columns - column, end - pixel);
      splitter_.split(locator_.locate(pixel / columns), column,
                      std::span(mask.values).subspan(pixel, count), list_,
                      &first_[pixel - begin + 1]);
      pixel += count;
      // One band of a hopeless plan could fill the memory, so none may pass 4 times its share.
      check_weight_count(int64_t(list_.size()) * std::ssize(weights.bands) / 4);
    }
    weights.set_band(band, first_, list_.all());
  }

 private:
  PixelLocator locator_;
  Splitter splitter_;
  std::vector<uint32_t> first_;
  WeightList list_;
};

}  // namespace

Weights split_pixels(const Recipe& recipe, const Grid& grid, const Mask& mask, int threads) {
  const Binning& binning = recipe.binning;
  const int64_t patterns = binning.azimuthal_bins == 0 || binning.with_1d;
  Weights weights(recipe.frame, (binning.azimuthal_bins + patterns) * binning.radial_bins);
  weights.may_be_negative = recipe.like_pyfai;
  std::vector<std::unique_ptr<BandBuilder>> builders(threads);
  std::atomic<int64_t> count = 0;
  parallel_for(std::ssize(weights.bands), threads, [&](int64_t band, int worker) {
    if (!builders[worker]) builders[worker] = std::make_unique<BandBuilder>(recipe, grid);
    builders[worker]->build(band, mask, weights);
    check_weight_count(count += std::ssize(weights.bands[band].weights));
  });
  return weights;
}

}  // namespace ringsum
