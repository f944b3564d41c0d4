// Listing the lit pixels of a segment that has few: those that are active, valid and over 0, or 1.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/screen.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

RINGSUM_INLINE float value_of(uint32_t pattern, PixelType type) {
  if (type == PixelType::float32) return __builtin_bit_cast(float, pattern);
  return type == PixelType::uint32 ? float(pattern) : float(int32_t(pattern));
}

inline int list_lit(Planes planes, const Screen& screen, int kept_bits, LitPixel* out) {
  const PixelType type = screen.validity->type;
  const PatternPlanes patterns(planes, type);
  const size_t most = 8 * patterns.plane_bytes / listed_one_in;

  // Each list keeps only what is not 0, without a branch: the rest is overwritten.
  Bits columns[segment_bytes / 8 / width];
  size_t places[segment_bytes / 8 / width];
  size_t lit_columns = 0;
  for (size_t column = 0; column < patterns.plane_bytes; column += width) {
    const Bits lit = patterns.at_least(kept_bits, column) & load(screen.active + column / 8);
    columns[lit_columns] = lit;
    places[lit_columns] = column / 8;
    lit_columns += any(lit);
  }

  // A column is queued before the count is checked.
  PixelWord queue[segment_bytes / listed_one_in + width / 8 + 1];
  size_t queued = 0;
  const auto push = [&](PixelWord word) {
    queue[queued] = word;
    queued += word.bits != 0;
  };
  size_t count = 0;
  for (size_t at = 0; at < lit_columns; ++at) {
#pragma GCC unroll 8
    for (size_t word = 0; word < width / 8; ++word) {
      push({int64_t(places[at] + word), columns[at][word]});
      count += __builtin_popcountll(columns[at][word]);
    }
    if (count > most) return too_many_lit;
  }

  // A word gives up its lowest bit and is queued again, as a loop over its bits would mispredict.
  // The queue 0110, 1000 yields bit 1 and gains 0100, then yields bit 3, and then bit 2.
  for (size_t at = 0; at < count; ++at) {
    const auto [index, bits] = queue[at];
    const auto pixel = uint32_t(64 * index + __builtin_ctzll(bits));
    push({index, bits & (bits - 1)});
    out[at] = {pixel, value_of(patterns.pattern(pixel), type)};
    if (kept_bits > 0) patterns.clear(pixel);
  }
  return int(count);
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
