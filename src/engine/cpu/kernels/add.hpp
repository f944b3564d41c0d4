// Adding frames pixel by pixel: counts in their bit planes, and anything else as halves.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/integrate.hpp"
#include "engine/cpu/kernels/reorder.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// A full adder for every bit of a vector: adds `a` and `b` to `sum`, and returns the carries.
//   sum 0101, a 0011, b 0111  ->  sum 0001, carries 0111, as the columns hold 0, 2, 2 and 3 ones
RINGSUM_INLINE Bits add_two(Bits& sum, Bits a, Bits b) {
  const Bits differing = a ^ b;
  const Bits carries = (a & b) | (differing & sum);
  sum ^= differing;
  return carries;
}

// Adds 2^level planes to the counter whose bits are digits[0] to digits[level - 1], and returns
// what it carries out.
template <int level>
RINGSUM_INLINE Bits count_ones(const uint8_t* const* planes, size_t column, Bits* digits) {
  if constexpr (level == 0) {
    return load(planes[0] + column);
  } else {
    const Bits first = count_ones<level - 1>(planes, column, digits);
    const Bits second = count_ones<level - 1>(planes + (1 << (level - 1)), column, digits);
    return add_two(digits[level - 1], first, second);
  }
}

// Column addition, from the lowest bit up. If all 16 frames hold 3 in a pixel:
//   bit 0:  0 carried + 16 = 10000, so write 0 and carry 1000
//   bit 1:  8 carried + 16 = 11000, so write 0 and carry 1100, which ends the sum: 110000
inline void sum_planes(const Planes* planes, PixelType type, int bits, uint8_t* out) {
  static_assert(lanes == 1 << carry_bits);
  const size_t plane_bytes = segment_bytes / 8 / bytes_of(type);
  const uint8_t* sources[32][lanes];
  for (int lane = 0; lane < lanes; ++lane) {
    const int top = planes[lane].distinct - 1;
    for (int bit = 0; bit < bits; ++bit) {
      sources[bit][lane] = planes[lane].bytes + (bit < top ? bit : top) * plane_bytes;
    }
  }
  for (size_t column = 0; column < plane_bytes; column += width) {
    Bits digits[carry_bits] = {};
    for (int bit = 0; bit < bits; ++bit) {
      const Bits sixteens = count_ones<carry_bits>(sources[bit], column, digits);
      store(out + bit * plane_bytes + column, digits[0]);
      digits[0] = digits[1];
      digits[1] = digits[2];
      digits[2] = digits[3];
      digits[3] = sixteens;
    }
#pragma GCC unroll 4
    for (int digit = 0; digit < carry_bits; ++digit) {
      store(out + (bits + digit) * plane_bytes + column, digits[digit]);
    }
  }
}

// For images that are all 0 above their lower halves, as counts usually are.
inline void add_low_halves(const Halves* images, size_t count, size_t pixels, double* sums) {
  // Adding 0 would only cost memory traffic, and is most of a nearly dark frame. The other vectors
  // are listed without a branch, which would mispredict: an empty one is overwritten by the next.
  constexpr size_t piece = segment_bytes / 4;
  Integers totals[piece / floats_per_vector];
  double* places[piece / floats_per_vector];
  for (size_t first = 0; first < pixels; first += piece) {
    size_t listed = 0;
    for (size_t at = first; at < first + piece; at += floats_per_vector) {
      Integers total = load_widened(images[0].low + at);
      for (size_t image = 1; image < count; ++image) total += load_widened(images[image].low + at);
      totals[listed] = total;
      places[listed] = sums + at;
      listed += any(Bits(total));
    }
    for (size_t at = 0; at < listed; ++at) {
      add_to(places[at], widen(__builtin_convertvector(totals[at], Floats)));
    }
  }
}

// The sum of 16 halves has 20 bits, which a float holds exactly.
inline void add_halves(const Halves* images, size_t count, PixelType type, double* sums) {
  const size_t pixels = segment_bytes / bytes_of(type);
  bool is_narrow = type != PixelType::float32;
  for (size_t image = 0; image < count; ++image) is_narrow &= !images[image].wide;
  if (is_narrow) return add_low_halves(images, count, pixels, sums);

  for (size_t at = 0; at < pixels; at += floats_per_vector) {
    Integers low{}, high{};
    for (const Halves* image = images; image != images + count; ++image) {
      const Integers lower = load_widened(image->low + at);
      const auto upper = Unsigned(image->wide ? load_widened(image->high + at) : Integers{});
      if (type == PixelType::float32) {
        add_to(sums + at, widen(Floats(upper << 16 | Unsigned(lower))));
        continue;
      }
      low += lower;
      high += type == PixelType::uint32 ? Integers(upper) : Integers(upper << 16) >> 16;
    }
    if (type == PixelType::float32) continue;
    add_to(sums + at, widen(__builtin_convertvector(low, Floats)));
    add_to(sums + at, widen(__builtin_convertvector(high, Floats) * 0x1p16F));
  }
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
