// From a segment's bit planes or plain values to its Halves, with invalid pixels found and zeroed.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// One vector from each plane.
constexpr size_t column_pixels = 8 * width;

alignas(64) constexpr uint8_t empty_plane[segment_bytes / 8] = {};

RINGSUM_INLINE size_t bytes_of(PixelType type) {
  if (type == PixelType::uint8 || type == PixelType::int8) return 1;
  return type == PixelType::uint16 || type == PixelType::int16 ? 2 : 4;
}

// The 32 planes of a segment's patterns, whatever its type. Those from `distinct` on are all alike.
struct PatternPlanes {
  PatternPlanes(Planes planes, PixelType type)
      : plane_bytes(segment_bytes / 8 / bytes_of(type)), distinct(planes.distinct) {
    const bool zero_extended = type == PixelType::uint8 || type == PixelType::uint16;
    stored_bits = zero_extended ? 8 * bytes_of(type) : 32;
    for (int bit = 0; bit < 32; ++bit) {
      plane[bit] = planes.bytes + (bit < distinct ? bit : distinct - 1) * plane_bytes;
    }
    for (int bit = stored_bits; bit < 32; ++bit) plane[bit] = empty_plane;
  }

  // The pixels whose pattern is 2^bit or more.
  RINGSUM_INLINE Bits at_least(int bit, size_t column) const {
    if (bit >= stored_bits) return Bits{};
    Bits found = load(plane[distinct - 1] + column);
    for (; bit < distinct - 1; ++bit) found |= load(plane[bit] + column);
    return found;
  }

  // Compares from the lowest bit up: a higher bit that differs overrules all below it.
  Bits within(Validity::Interval interval, size_t column) const {
    Bits not_below = ~Bits{};
    Bits above = Bits{};
    for (int bit = 0; bit < 32; ++bit) {
      const Bits set = load(plane[bit] + column);
      not_below = (interval.low >> bit & 1) ? not_below & set : not_below | set;
      above = (interval.high >> bit & 1) ? above & set : above | set;
    }
    return not_below & ~above;
  }

  // bytes[k][j] is the byte of pixel 8 j + k that starts at `bit`.
  RINGSUM_INLINE void gather_bytes(int bit, size_t column, Bits keep, Bits (&bytes)[8]) const {
#pragma GCC unroll 8
    for (int k = 0; k < 8; ++k) bytes[k] = load(plane[bit + k] + column) & keep;
    transpose_bits(bytes);
  }

  // In the scrambled order: element e of group g (16 bytes) of vector 8 h + k is the column's pixel
  // 128 g + 64 h + 8 e + k.
  RINGSUM_INLINE void write_halves(int bit, size_t column, Bits keep, uint16_t* out) const {
    Bits lower[8];
    gather_bytes(bit, column, keep, lower);
    const auto write = [&](int k, Bits upper) {
      store(out + k * width / 2, zip<uint8_t, 0>(lower[k], upper));
      store(out + (8 + k) * width / 2, zip<uint8_t, 1>(lower[k], upper));
    };
    if (any(at_least(bit + 8, column) & keep)) {
      Bits upper[8];
      gather_bytes(bit + 8, column, keep, upper);
#pragma GCC unroll 8
      for (int k = 0; k < 8; ++k) write(k, upper[k]);
    } else {
#pragma GCC unroll 8
      for (int k = 0; k < 8; ++k) write(k, Bits{});
    }
  }

  size_t plane_bytes;
  int distinct;
  int stored_bits;
  const uint8_t* plane[32];
};

RINGSUM_INLINE void make_wide(Halves& out, size_t pixels) {
  if (!out.wide) __builtin_memset(out.high, 0, pixels * sizeof *out.high);
  out.wide = true;
}

RINGSUM_INLINE void expect_invalid(Halves& out, size_t pixels) {
  if (!out.has_invalid) __builtin_memset(out.invalid, 0, pixels / 8);
  out.has_invalid = true;
}

inline void split_planes(Planes planes, const Validity& validity, const uint64_t* active,
                         Halves& out) {
  const PatternPlanes patterns(planes, validity.type);
  const size_t pixels = patterns.plane_bytes * 8;
  const int plain_bits = validity.plain_bits;
  const int ordinary_bits = plain_bits < 16 ? plain_bits : 16;
  out.wide = out.has_invalid = false;
  for (size_t column = 0; column < patterns.plane_bytes; column += width) {
    Bits keep = load(active + column / 8);
    if (plain_bits < 0 || any(patterns.at_least(ordinary_bits, column) & keep)) {
      if (plain_bits <= 16 || any(patterns.at_least(plain_bits, column) & keep)) {
        Bits invalid{};
        for (int index = 0; index < validity.count; ++index) {
          invalid |= patterns.within(validity.invalid[index], column) & keep;
        }
        if (any(invalid)) {
          expect_invalid(out, pixels);
          store(out.invalid + column / 8, invalid);
          keep ^= invalid;
        }
      }
      if (any(patterns.at_least(16, column) & keep)) {
        make_wide(out, pixels);
        patterns.write_halves(16, column, keep, out.high + column * 8);
      }
    }
    patterns.write_halves(0, column, keep, out.low + column * 8);
  }
}

// Zeroes those of 64 patterns that are invalid, and returns a bit for each of them.
inline uint64_t clear_invalid(uint32_t* patterns, const Validity& validity) {
  uint8_t flags[64] = {};
  for (int index = 0; index < validity.count; ++index) {
    const auto [low, high] = validity.invalid[index];
    for (int k = 0; k < 64; ++k) flags[k] |= patterns[k] - low <= high - low;
  }
  for (int k = 0; k < 64; ++k) patterns[k] &= flags[k] - 1U;
  uint64_t bits = 0;
  // The product brings the lowest bit of each of 8 bytes into the top byte.
  for (int k = 0; k < 64; k += 8) bits |= load<uint64_t>(flags + k) * 0x0102040810204080 >> 56 << k;
  return bits;
}

// T is the integer whose conversion to 32 bits gives the pattern.
template <class T>
void split_values_of(const uint8_t* __restrict values, const Validity& validity,
                     const uint64_t* active, Halves& out) {
  constexpr size_t pixels = segment_bytes / sizeof(T);
  const int plain_bits = validity.plain_bits;
  uint16_t* __restrict low = out.low;
  out.wide = out.has_invalid = false;
  for (size_t first = 0; first < pixels; first += 64) {
    uint32_t patterns[64];
    uint32_t merged = 0;
    for (int k = 0; k < 64; ++k) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): the sign is meant to spread
      merged |= patterns[k] = load<T>(values + (first + k) * sizeof(T));
    }
    if (plain_bits < 0 || uint64_t{merged} >> plain_bits != 0) {
      if (const uint64_t invalid = clear_invalid(patterns, validity) & active[first / 64]) {
        expect_invalid(out, pixels);
        out.invalid[first / 64] = invalid;
      }
      merged = 0;
      for (int k = 0; k < 64; ++k) merged |= patterns[k];
    }
    for (int k = 0; k < 64; ++k) low[first + k] = patterns[k];
    if (merged >> 16 != 0) {
      make_wide(out, pixels);
      uint16_t* high = out.high + first;
      for (int k = 0; k < 64; ++k) high[k] = patterns[k] >> 16;
    }
  }
}

inline void split_values(const uint8_t* values, const Validity& validity, const uint64_t* active,
                         Halves& out) {
  switch (validity.type) {
    case PixelType::uint8:
      return split_values_of<uint8_t>(values, validity, active, out);
    case PixelType::int8:
      return split_values_of<int8_t>(values, validity, active, out);
    case PixelType::uint16:
      return split_values_of<uint16_t>(values, validity, active, out);
    case PixelType::int16:
      return split_values_of<int16_t>(values, validity, active, out);
    default:
      return split_values_of<uint32_t>(values, validity, active, out);
  }
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
