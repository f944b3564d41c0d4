#include "plan/weights.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/image.hpp"
#include "common/limits.hpp"
#include "common/parallel.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

void check_csr(const CsrView& matrix, Shape frame) {
  const auto& [indptr, indices, data] = matrix;
  if (indptr.size() < 2) throw InputError("the matrix has no bins");
  if (indices.size() != data.size()) {
    throw InputError(
        fmt::format("the matrix has {} indices, but {} weights", indices.size(), data.size()));
  }
  if (indptr.front() != 0 || !std::ranges::is_sorted(indptr) || indptr.back() != std::ssize(data)) {
    throw InputError(fmt::format(
        "the matrix's indptr must rise from 0 to its number of weights, {}", data.size()));
  }
  for (size_t at = 0; at < data.size(); ++at) {
    if (indices[at] < 0 || indices[at] >= frame.pixels()) {
      throw InputError(fmt::format("entry {} of the matrix names pixel {}, but the frames are {}",
                                   at, indices[at], to_string(frame)));
    }
    if (!std::isfinite(data[at])) {
      throw InputError(fmt::format("entry {} of the matrix has the weight {}", at, data[at]));
    }
  }
}

}  // namespace

void check_frame(Shape frame) {
  if (frame.rows < 1 || frame.columns < 1) throw InputError("the frames have no pixels");
  if (frame.rows <= limits::frame_pixels / frame.columns) return;
  throw InputError(fmt::format("frames of {} pixels are larger than the limit of {} pixels",
                               to_string(frame), limits::frame_pixels));
}

void check_bin_count(int64_t bins) {
  if (bins <= limits::bins) return;
  throw InputError(fmt::format("{} bins in all are more than the limit of {}", bins, limits::bins));
}

void check_weight_count(int64_t weights) {
  if (weights <= limits::plan_weights) return;
  throw InputError(fmt::format(
      "the bins are so much finer than the pixels that splitting would pass the limit of {} "
      "weights: use fewer bins, or no splitting",
      limits::plan_weights));
}

Weights::Weights(Shape its_frame, int64_t bins)
    : frame(its_frame), bins_(bins), storage_(std::make_shared<Arena>()) {
  check_frame(frame);
  bands.resize((pixels() + band_pixels - 1) / band_pixels);
}

void Weights::set_band(int64_t band, std::span<const uint32_t> first,
                       std::span<const Weight> list) {
  bands[band] = {storage_->keep(first), storage_->keep(list)};
}

int64_t Weights::weight_count() const {
  int64_t count = 0;
  for (const Band& band : bands) count += std::ssize(band.weights);
  return count;
}

// A counting sort by pixel.
Weights from_csr(const CsrView& matrix, Shape frame, std::span<const uint8_t> mask) {
  Weights result(frame, std::ssize(matrix.indptr) - 1);
  result.may_be_negative = true;
  check_bin_count(result.bins());
  check_csr(matrix, frame);
  if (!mask.empty() && std::ssize(mask) != frame.pixels()) {
    throw InputError(fmt::format("the mask has {} pixels, but the frames are {}", mask.size(),
                                 to_string(frame)));
  }
  const auto for_each_entry = [&](auto visit) {
    for (int64_t bin = 0; bin < result.bins(); ++bin) {
      for (int32_t at = matrix.indptr[bin]; at < matrix.indptr[bin + 1]; ++at) {
        const int32_t pixel = matrix.indices[at];
        if (matrix.data[at] == 0 || (!mask.empty() && mask[pixel] != 0)) continue;
        visit(pixel, Weight{uint32_t(bin), matrix.data[at]});
      }
    }
  };
  // Counts go two places up, so that placing the entries leaves each pixel's start at its own
  // place.
  Buffer<uint32_t> starts(frame.pixels() + 2);
  for_each_entry([&](int32_t pixel, Weight) { ++starts[pixel + 2]; });
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Buffer<Weight> sorted(starts[frame.pixels() + 1]);
  for_each_entry([&](int32_t pixel, Weight weight) { sorted[starts[pixel + 1]++] = weight; });

  std::vector<uint32_t> first;
  for (int64_t begin = 0; begin < frame.pixels(); begin += Weights::band_pixels) {
    const int64_t end = std::min(frame.pixels(), begin + Weights::band_pixels);
    first.assign(starts.begin() + begin, starts.begin() + end + 1);
    for (uint32_t& place : first) place -= starts[begin];
    result.set_band(begin / Weights::band_pixels, first,
                    {sorted.data() + starts[begin], first.back()});
  }
  return result;
}

Weights concatenate(std::vector<Weights> parts, int threads) {
  if (parts.size() == 1) return std::move(parts.front());
  int64_t bins = 0, count = 0;
  for (const Weights& part : parts) {
    if (part.frame != parts.front().frame) {
      throw InputError(fmt::format("weights for frames of {} cannot go with those for {}",
                                   to_string(part.frame), to_string(parts.front().frame)));
    }
    bins += part.bins();
    count += part.weight_count();
  }
  check_weight_count(count);
  Weights result(parts.at(0).frame, bins);
  result.may_be_negative = std::ranges::any_of(parts, &Weights::may_be_negative);
  parallel_for(std::ssize(result.bands), threads, [&](int64_t band, int) {
    std::vector<uint32_t> first(parts.front().bands[band].first.size());
    std::vector<Weight> list;
    for (size_t pixel = 0; pixel + 1 < first.size(); ++pixel) {
      uint32_t first_bin = 0;
      for (const Weights& part : parts) {
        for (const Weight weight : part.weights(band * Weights::band_pixels + pixel)) {
          list.push_back({first_bin + weight.bin, weight.value});
        }
        first_bin += part.bins();
      }
      first[pixel + 1] = list.size();
    }
    result.set_band(band, first, list);
  });
  return result;
}

}  // namespace ringsum
