#include "engine/cpu/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

namespace ringsum::cpu {
namespace {

// A few heavy pixels can mislead every sample. What is left after this many rounds is sorted.
constexpr int most_rounds = 24;
// The width of a band, where missing costs as much time as more candidates would.
constexpr float band_deviations = 1.7F;

RankedPixel ranked_pixel(const Candidates& candidates, size_t at, uint64_t start) {
  const auto index = candidates.indices != nullptr ? candidates.indices[at] : uint32_t(at);
  return {rank_key(candidates.values[at], index), start, start + candidates.masses[at]};
}

// Equal values are in order already.
RankedPixel select_among_equal(const Candidates& equal, uint64_t unit) {
  size_t at = 0;
  uint64_t start = equal.mass_before;
  for (; start + equal.masses[at] <= unit; ++at) start += equal.masses[at];
  return ranked_pixel(equal, at, start);
}

RankedPixel select_by_sorting(const Candidates& candidates, uint64_t unit) {
  std::vector<RankedPixel> pixels;
  pixels.reserve(candidates.count);
  for (size_t at = 0; at < candidates.count; ++at) {
    pixels.push_back(ranked_pixel(candidates, at, 0));
  }
  std::ranges::sort(pixels, {}, &RankedPixel::key);
  const RankedPixel* next = pixels.data();
  uint64_t start = candidates.mass_before;
  for (; start + next->end <= unit; ++next) start += next->end;
  return {next->key, start, start + next->end};
}

}  // namespace

Ranking::Ranking(const BinKernel& kernel, size_t most_pixels)
    : kernel_(kernel),
      stride_(bin_stride(most_pixels)),
      values_(2 * stride_),
      masses_(2 * stride_),
      indices_(2 * stride_),
      ones_(stride_),
      picked_(2) {}

RankedPixel Ranking::select(Candidates left, uint64_t unit) {
  bool is_stuck = false;  // on a band that holds most pixels, as where there are few values
  for (int round = 0; round < most_rounds; ++round) {
    const size_t half = round % 2 * stride_;
    Candidates next{0, &values_[half], &masses_[half], &indices_[half], 0, 0};
    const float share = float(int64_t(unit - left.mass_before)) / float(int64_t(left.mass));
    Band band = kernel_.guess_band(left, share, is_stuck ? 0 : band_deviations);
    kernel_.narrow(left, band, next);
    if (unit < next.mass_before || unit >= next.mass_before + next.mass) {
      band = unit < next.mass_before ? Band{-INFINITY, std::nextafter(band.low, -INFINITY)}
                                     : Band{std::nextafter(band.high, INFINITY), INFINITY};
      kernel_.narrow(left, band, next);
    }
    if (band.low == band.high || next.count == 1) return select_among_equal(next, unit);
    is_stuck = !is_stuck && 4 * next.count > 3 * left.count;
    left = next;
  }
  return select_by_sorting(left, unit);
}

std::pair<RankedPixel, RankedPixel> Ranking::ends_of(const Candidates& all,
                                                     const PercentileWindow& window) {
  const RankedPixel first = select(all, window.first_unit());
  return {first, window.last_unit() < first.end ? first : select(all, window.last_unit())};
}

BinPixels Ranking::keep(const BinPixels& pixels, const Candidates& all, Range percent,
                        const std::function<void(size_t)>& need_raw) {
  if (all.mass == 0) return picked_.pick(pixels, {});
  const PercentileWindow window(percent.low, percent.high, all.mass);
  const auto [first, last] = ends_of(all, window);
  const KeyRange kept = window.kept(first, last);
  if (first.end >= last.start) {
    uint32_t indices[2] = {};
    size_t count = 0;
    if (kept.first == first.key) indices[count++] = uint32_t(first.key);
    if (kept.last == last.key && last.key != first.key) indices[count++] = uint32_t(last.key);
    for (size_t at = 0; at < count; ++at) need_raw(indices[at]);
    return picked_.pick(pixels, {indices, count});
  }
  const auto bound = [](uint64_t key, bool is_after) {
    return RankBound{ranked_value(key), int32_t(uint32_t(key) + is_after)};
  };
  kernel_.keep_ranks(pixels, all.values, bound(first.key, kept.first != first.key),
                     bound(last.key, kept.last == last.key), values_.data());
  BinPixels between = pixels;
  between.raw = values_.data();
  return between;
}

// As pixels with a weight of w n and a norm of 1. Counted from the lowest value, equal values have
// no spread at all.
double Ranking::clamped_spread(const BinPixels& pixels, const Candidates& all, Range percent) {
  if (all.mass == 0) return 0;
  const auto [first, last] = ends_of(all, {percent.low, percent.high, all.mass});
  const float low = ranked_value(first.key), high = ranked_value(last.key);
  float* const values = values_.data();
  float* const weights = &values_[stride_];
  const size_t count = pixels.count;
  for (size_t at = 0; at < count; ++at) {
    values[at] = std::min(std::max(all.values[at], low), high);  // NaN stays
  }
  pad_with_nan(values + count);
  for (size_t at = 0; at < count; ++at) weights[at] = pixels.weight[at] * pixels.norm[at];
  for (size_t at = 0; pixels.exposure != nullptr && at < count; ++at) {
    weights[at] *= pixels.exposure[at];
  }
  std::fill_n(ones_.data(), count, 1);
  CentredSums sums;
  kernel_.add_between({count, values, weights, ones_.data()}, low, -no_limit, no_limit, sums);
  return low == high ? 0 : spread_about(sums, sums.moments.signal / sums.moments.norm - low);
}

}  // namespace ringsum::cpu
