#include "weights/split_pixels.hpp"

#include <algorithm>
#include <atomic>
#include <functional>

#include "common/parallel.hpp"
#include "weights/splitting.hpp"

namespace ringsum {
namespace {

// One for each thread.
class BandBuilder {
 public:
  BandBuilder(const CoordinateFactory& coordinates, const Grid& grid, const Binning& binning,
              bool like_pyfai)
      : grid_(grid),
        labels_(binning.regions.values),
        coordinates_(coordinates(Splitter::request(grid, binning.split))),
        splitter_(grid, binning.split, like_pyfai, *coordinates_) {}

  // Of as many pixels from `begin` on as `unusable` has. The result holds until the next call.
  Weights::Band build(int64_t begin, const Mask& mask, std::span<const uint8_t> unusable) {
    const int64_t columns = mask.shape.columns, pixels = std::ssize(unusable);
    const int64_t bands = (mask.shape.pixels() + Weights::band_pixels - 1) / Weights::band_pixels;
    first_.assign(pixels + 1, 0);
    list_.shorten(0);
    masked_.resize(pixels);
    std::transform(&mask.values[begin], &mask.values[begin] + pixels, unusable.begin(),
                   masked_.begin(), std::bit_or<>());
    for (int64_t at = 0; at < pixels && !labels_.empty(); ++at)
      masked_[at] |= labels_[begin + at] == 0;
    for (int64_t at = 0; at < pixels;) {
      const int64_t column = (begin + at) % columns;
      const int64_t count = std::min(columns - column, pixels - at);
      splitter_.split(coordinates_->locate((begin + at) / columns), column,
                      std::span(masked_).subspan(at, count), list_, &first_[at + 1]);
      at += count;
      // One band of a hopeless plan could fill the memory, so none may pass 4 times its share.
      check_weight_count(int64_t(list_.size()) * bands / 4);
    }
    if (grid_.is_swapped && grid_.first.bins > 1) transpose();
    if (!labels_.empty()) move_to_regions(labels_.subspan(begin, pixels));
    if (grid_.roi_margin) join_between_margins(*grid_.roi_margin);
    return {first_, list_.all()};
  }

 private:
  void transpose() {
    const auto fast = uint32_t(grid_.first.bins), slow = uint32_t(grid_.second->bins);
    for (Weight& weight : list_.all()) weight.bin = weight.bin % fast * slow + weight.bin / fast;
  }

  void move_to_regions(std::span<const float> labels) {
    const std::span<Weight> list = list_.all();
    const auto bins = uint32_t(grid_.bins_per_region());
    for (size_t pixel = 0; pixel < labels.size(); ++pixel) {
      for (uint32_t at = first_[pixel]; at < first_[pixel + 1]; ++at) {
        list[at].bin += (uint32_t(labels[pixel]) - 1) * bins;
      }
    }
  }

  void join_between_margins(int64_t margin) {
    const std::span<Weight> list = list_.all();
    const int64_t end = grid_.bins_per_region() - margin;
    uint32_t kept = 0;
    for (size_t pixel = 1, at = 0; pixel < first_.size(); ++pixel) {
      float share = 0;
      for (; at < first_[pixel]; ++at) {
        if (list[at].bin >= margin && list[at].bin < end) share += list[at].value;
      }
      if (share > 0) list[kept++] = {0, std::min(share, 1.0F)};
      first_[pixel] = kept;
    }
    list_.shorten(kept);
  }

  const Grid& grid_;
  std::span<const float> labels_;
  std::unique_ptr<PixelCoordinates> coordinates_;
  Splitter splitter_;
  std::vector<uint8_t> masked_;
  std::vector<uint32_t> first_;
  WeightList list_;
};

}  // namespace

Weights split_pixels(const CoordinateFactory& coordinates, const Grid& grid, const Binning& binning,
                     bool like_pyfai, const Mask& mask, std::span<const uint8_t> unusable,
                     int threads) {
  Weights weights(mask.shape, grid.bins());
  weights.may_be_negative = like_pyfai;
  std::vector<std::unique_ptr<BandBuilder>> builders(threads);
  std::atomic<int64_t> count = 0;
  parallel_for(std::ssize(weights.bands), threads, [&](int64_t band, int worker) {
    auto& builder = builders[worker];
    if (!builder) builder = std::make_unique<BandBuilder>(coordinates, grid, binning, like_pyfai);
    const int64_t begin = band * Weights::band_pixels;
    const int64_t pixels = std::min(weights.pixels() - begin, Weights::band_pixels);
    const Weights::Band built = builder->build(begin, mask, unusable.subspan(begin, pixels));
    weights.set_band(band, built.first, built.weights);
    check_weight_count(count += std::ssize(built.weights));
  });
  return weights;
}

RowSplitter row_splitter(const CoordinateFactory& coordinates, const Grid& grid,
                         const Binning& binning, bool like_pyfai, const Mask& mask) {
  return [builder = std::make_shared<BandBuilder>(coordinates, grid, binning, like_pyfai), &mask](
             int64_t y, std::span<const uint8_t> unusable) {
    return builder->build(y * mask.shape.columns, mask, unusable);
  };
}

}  // namespace ringsum
