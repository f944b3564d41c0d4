// Finding the invalid pixels of a segment and clearing them, in its bit planes.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// Without a branch: an empty word is overwritten by the next.
RINGSUM_INLINE void note_invalid(Screen& screen, size_t word, uint64_t bits) {
  screen.invalid[screen.invalid_words] = {int64_t(word), bits};
  screen.invalid_words += bits != 0;
}

RINGSUM_INLINE void note_overloaded(Screen& screen, size_t word, uint64_t bits) {
  screen.overloaded[screen.overloaded_words] = {int64_t(word), bits};
  screen.overloaded_words += bits != 0;
}

inline constexpr size_t least_plane_bytes = segment_bytes / 32;

// The planes of a segment's patterns. A column is one vector from each plane.
struct PatternPlanes {
  PatternPlanes(Planes planes, PixelType type)
      : bytes(planes.bytes),
        plane_bytes(segment_bytes / 8 / bytes_of(type)),
        top(planes.distinct - 1),
        bits(type == PixelType::uint8 || type == PixelType::uint16 ? 8 * bytes_of(type) : 32) {}

  RINGSUM_INLINE uint8_t* at(int bit, size_t column) const {
    return bytes + bit * plane_bytes + column;
  }

  // The pixels whose pattern is 2^bit or more.
  RINGSUM_INLINE Bits at_least(int bit, size_t column) const {
    Bits found = load(at(top, column));
    for (; bit < top; ++bit) found |= load(at(bit, column));
    return found;
  }

  // Compares from the lowest bit up: a higher bit that differs overrules all below it. From 2 (010)
  // to 5 (101), for pixels of 1, 2, 5 and 6:
  //   bit   set    not_below   above
  //    0    1010   | 1111      & 0000
  //    1    0101   & 0101      | 0101
  //    2    0011   | 0111      & 0001    within: 0110
  Bits within(Validity::Interval interval, size_t column) const {
    Bits not_below = ~Bits{};
    Bits above = Bits{};
    const auto compare = [&](Bits set, bool in_low, bool in_high) {
      not_below = in_low ? not_below & set : not_below | set;
      above = in_high ? above & set : above | set;
    };
    for (int bit = 0; bit < top; ++bit) {
      compare(load(at(bit, column)), interval.low >> bit & 1, interval.high >> bit & 1);
    }
    // From `top` up, a pixel's bits are all 0 or all 1. So a bound of 0110 there acts as two bits
    // would: a 1, as it has some, and then a 0, as it is not all ones.
    const uint32_t ones = uint32_t((uint64_t{1} << bits) - 1) >> top;
    const uint32_t low = interval.low >> top;
    const uint32_t high = interval.high >> top;
    const Bits set = load(at(top, column));
    compare(set, low != 0, high != 0);
    compare(set, low == ones, high == ones);
    return not_below & ~above;
  }

  bool any_in(int bit, const uint64_t* active) const {
    Bits found{};
    for (size_t first = 0; first < plane_bytes; first += least_plane_bytes) {
#pragma GCC unroll 16
      for (size_t column = 0; column < least_plane_bytes; column += width) {
        found |= load(at(bit, first + column)) & load(active + (first + column) / 8);
      }
    }
    return any(found);
  }

  int bits_needed(const uint64_t* active) const {
    if (any_in(top, active)) return bits;
    int needed = top;
    while (needed > 0 && !any_in(needed - 1, active)) --needed;
    return needed;
  }

  // With top = 2 in a uint16, planes that hold 0, 1 and 1 give 0x3fff, 0x7fff and then 0xfffe.
  RINGSUM_INLINE uint32_t pattern(uint32_t pixel) const {
    const auto bit_of = [&](int bit) { return uint32_t{*at(bit, pixel / 8)} >> pixel % 8 & 1; };
    uint32_t found = bit_of(top) * uint32_t((uint64_t{1} << (bits - top)) - 1);
    for (int bit = top - 1; bit >= 0; --bit) found = 2 * found + bit_of(bit);
    return found;
  }

  RINGSUM_INLINE void clear(uint32_t pixel) const {
    for (int bit = 0; bit <= top; ++bit) *at(bit, pixel / 8) &= ~(1U << pixel % 8);
  }

  uint8_t* bytes;
  size_t plane_bytes;
  int top;   // the planes from this one up to `bits` are all alike
  int bits;  // those from here on are empty
};

inline void clear_invalid(const PatternPlanes& patterns, Screen& screen) {
  const Validity& validity = *screen.validity;
  const uint64_t* const active = screen.active;
  const int plain_bits = validity.plain_bits;
  for (size_t column = 0; column < patterns.plane_bytes; column += width) {
    const Bits counted = load(active + column / 8);
    if (plain_bits >= 0 && !any(patterns.at_least(plain_bits, column) & counted)) continue;
    Bits invalid{};
    Bits overloaded{};
    for (int index = 0; index < validity.count; ++index) {
      const Bits found = patterns.within(validity.invalid[index], column) & counted;
      invalid |= found;
      if (validity.overloads >> index & 1) overloaded |= found;
    }
    for (int bit = 0; bit <= patterns.top; ++bit) {
      store(patterns.at(bit, column), load(patterns.at(bit, column)) & ~invalid);
    }
    for (size_t word = 0; word < width / 8; ++word) {
      note_invalid(screen, column / 8 + word, invalid[word]);
    }
    if (!any(overloaded)) continue;
    for (size_t word = 0; word < width / 8; ++word) {
      note_overloaded(screen, column / 8 + word, overloaded[word]);
    }
  }
}

inline int screen_planes(Planes planes, Screen& screen) {
  const PatternPlanes patterns(planes, screen.validity->type);
  screen.invalid_words = screen.overloaded_words = 0;
  const int bits = patterns.bits_needed(screen.active);
  if (bits <= screen.validity->plain_bits) return bits;
  clear_invalid(patterns, screen);
  return patterns.bits_needed(screen.active);
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
