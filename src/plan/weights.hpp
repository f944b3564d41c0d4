// A sparse matrix from pixels to bins, stored pixel by pixel. It does not say what the bins mean.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "common/buffer.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

// The share of one pixel that goes to one bin.
struct alignas(8) Weight {
  uint32_t bin;
  float value;
};

struct Weights {
  // Bands are built independently, and each holds a whole number of any engine's tiles.
  static constexpr int64_t band_pixels = 65536;

  struct Band {
    std::span<const uint32_t> first;  // for each pixel and one more: where its weights start
    std::span<const Weight> weights;
  };

  // Each band is then to be set, once.
  Weights(Shape its_frame, int64_t bins);
  // Copies both arrays. Threads may set different bands at once.
  void set_band(int64_t band, std::span<const uint32_t> first, std::span<const Weight> list);

  int64_t pixels() const { return frame.pixels(); }
  int64_t bins() const { return bins_; }
  int64_t weight_count() const;

  std::span<const Weight> weights(int64_t pixel) const {
    const Band& band = bands[pixel / band_pixels];
    const uint32_t* first = &band.first[pixel % band_pixels];
    return band.weights.subspan(first[0], first[1] - first[0]);
  }

  Shape frame;
  std::vector<Band> bands;
  bool may_be_negative = false;  // the weights, or the norms that go with them

 private:
  int64_t bins_;
  std::shared_ptr<Arena> storage_;
};

// A caller's matrix, with a row for each bin and a column for each pixel, as scipy and pyFAI have
// it.
struct CsrView {
  std::span<const int32_t> indptr;  // for each bin and one more: where its entries start
  std::span<const int32_t> indices;
  std::span<const float> data;
};

// Leaves out entries of 0, and the pixels that are not 0 in `mask`, which may be empty. Checks
// every index and value, and throws InputError.
Weights from_csr(const CsrView& matrix, Shape frame, std::span<const uint8_t> mask = {});

// The bins of each part in turn. The parts are for one frame shape. Throws InputError past a limit.
Weights concatenate(std::vector<Weights> parts, int threads);

// Throw InputError past the limit.
void check_frame(Shape frame);
void check_bin_count(int64_t bins);
void check_weight_count(int64_t weights);

}  // namespace ringsum
