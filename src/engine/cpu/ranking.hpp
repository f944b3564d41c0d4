// The percentiles of one bin's pixels, found by selection.
//
// As in Floyd and Rivest's method, a sample gives a band of values that is likely to hold the pixel
// sought, and only the pixels in it go on to the next round. The sample decides only how long that
// takes: masses are whole numbers, so every way leads to the same pixel.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "common/buffer.hpp"
#include "engine/cpu/bin_pixels.hpp"
#include "engine/percentile.hpp"
#include "ringsum/types.hpp"

namespace ringsum::cpu {

class Ranking {
 public:
  Ranking(const BinKernel& kernel, size_t most_pixels);

  // The pixels within the percentiles. They last until the next call of either function. If the two
  // percentiles are one, a raw value is read only after need_raw(its index).
  BinPixels keep(const BinPixels& pixels, const Candidates& all, Range percent,
                 const std::function<void(size_t)>& need_raw);
  // The sum of (w n)^2 (x - mean)^2, with each value x clamped to those at the percentiles.
  double clamped_spread(const BinPixels& pixels, const Candidates& all, Range percent);

 private:
  // The first and last pixel to touch the window.
  std::pair<RankedPixel, RankedPixel> ends_of(const Candidates& all,
                                              const PercentileWindow& window);
  // The pixel that holds unit number `unit` of the mass.
  RankedPixel select(Candidates left, uint64_t unit);

  const BinKernel& kernel_;
  // For the candidates that are left after a round, in two halves that take turns.
  size_t stride_;
  Buffer<float> values_;
  Buffer<uint64_t> masses_;
  Buffer<uint32_t> indices_;
  Buffer<float> ones_;
  PickedPixels picked_;
};

}  // namespace ringsum::cpu
