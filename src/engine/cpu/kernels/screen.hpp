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

  // Compares from the lowest bit up: a higher bit that differs overrules all below it.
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
    // For all the planes that equal the top one, it matters only whether a bound has any 1, any 0.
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
    for (size_t column = 0; column < plane_bytes; column += width) {
      found |= load(at(bit, column)) & load(active + column / 8);
    }
    return any(found);
  }

  uint8_t* bytes;
  size_t plane_bytes;
  int top;   // the planes from this one up to `bits` are all alike
  int bits;  // those from here on are empty
};

inline int screen_planes(Planes planes, Screen& screen, int least_bits) {
  const Validity& validity = *screen.validity;
  const PatternPlanes patterns(planes, validity.type);
  const uint64_t* const active = screen.active;
  const int plain_bits = validity.plain_bits;
  screen.invalid_words = 0;
  for (size_t column = 0; plain_bits < patterns.bits && column < patterns.plane_bytes;
       column += width) {
    const Bits counted = load(active + column / 8);
    if (plain_bits >= 0 && !any(patterns.at_least(plain_bits, column) & counted)) continue;
    Bits invalid{};
    for (int index = 0; index < validity.count; ++index) {
      invalid |= patterns.within(validity.invalid[index], column) & counted;
    }
    for (int bit = 0; bit <= patterns.top; ++bit) {
      store(patterns.at(bit, column), load(patterns.at(bit, column)) & ~invalid);
    }
    for (size_t word = 0; word < width / 8; ++word) {
      note_invalid(screen, column / 8 + word, invalid[word]);
    }
  }
  if (least_bits == patterns.bits || patterns.any_in(patterns.top, active)) return patterns.bits;
  for (int bit = patterns.top - 1; bit >= least_bits; --bit) {
    if (patterns.any_in(bit, active)) return bit + 1;
  }
  return least_bits;
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
