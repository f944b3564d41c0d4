#include "engine/cpu/lit_tile.hpp"

#include <algorithm>
#include <span>

namespace ringsum::cpu {

LitTile::LitTile(const Plan& plan) : plan_(plan) {}

// Scattered pixels miss the cache twice in a row: for their place, and then for their weights. Each
// is asked for a pass ahead.
void LitTile::list(FrameLane& frame, size_t lane, int64_t first_pixel) {
  LitPixel found[segment_bytes / listed_one_in];
  const int count = frame.list_lit(found);
  if (count == 0 || count == too_many_lit) return;
  const uint32_t* const places =
      &plan_.bands[first_pixel / Plan::band_pixels].first[first_pixel % Plan::band_pixels];
  for (const auto [pixel, value] : std::span(found, count)) {
    __builtin_prefetch(places + pixel);
    lit_.push_back({first_pixel + pixel, value, uint32_t(lane)});
  }
}

void LitTile::integrate(Accumulators sums, size_t stride) {
  for (const Lit& lit : lit_) __builtin_prefetch(plan_.weights(lit.pixel).data());
  for (const auto [pixel, value, lane] : lit_) {
    for (const Weight weight : plan_.weights(pixel)) {
      const size_t at = weight.bin * stride + lane;
      const double share = weight.value;
      sums.raw[at] += share * value;
      if (sums.excess == nullptr) continue;
      sums.excess[at] += share * share * std::max(double{value} - sums.floor, 0.0);
    }
  }
  lit_.clear();
}

}  // namespace ringsum::cpu
