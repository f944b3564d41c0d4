// From Halves to the forms that are integrated: records of 16 frames, or one frame's floats.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/split.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

constexpr size_t halves_per_vector = width / 2;

// Group g (16 bytes) of `first` and then of `second` is the record that goes to out + g * step.
RINGSUM_INLINE void store_records(Bits first, Bits second, uint16_t* out, size_t step) {
#if defined(__AVX512F__)
  const auto store_two = [&](uint16_t* to, Bits two) {
    store(to, __builtin_shufflevector(two, two, 0, 1, 2, 3));
    store(to + step, __builtin_shufflevector(two, two, 4, 5, 6, 7));
  };
  store_two(out, __builtin_shufflevector(first, second, 0, 1, 8, 9, 2, 3, 10, 11));
  store_two(out + 2 * step, __builtin_shufflevector(first, second, 4, 5, 12, 13, 6, 7, 14, 15));
#elif defined(__AVX2__)
  store(out, __builtin_shufflevector(first, second, 0, 1, 4, 5));
  store(out + step, __builtin_shufflevector(first, second, 2, 3, 6, 7));
#else
  for (size_t group = 0; group < width / 16; ++group) {
    store(out + group * step, Vector<uint64_t, 16>{first[2 * group], first[2 * group + 1]});
    store(out + group * step + 8, Vector<uint64_t, 16>{second[2 * group], second[2 * group + 1]});
  }
#endif
}

template <Order order>
void interleave_in(const uint16_t* const* halves, size_t pixels, uint16_t* __restrict records) {
  constexpr bool natural = order == Order::natural;
  constexpr size_t element_step = natural ? 1 : 8;
  constexpr size_t group_step = natural ? 8 : 128;
  for (size_t at = 0; at < pixels; at += halves_per_vector) {
    const size_t vector = at / halves_per_vector;
    const size_t first =
        natural ? at : vector / 16 * column_pixels + vector % 16 / 8 * 64 + vector % 8;
    Bits early[8];
    Bits late[8];
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) early[lane] = load(halves[lane] + at);
    transpose_halves(early);
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) late[lane] = load(halves[8 + lane] + at);
    transpose_halves(late);
#pragma GCC unroll 8
    for (int element = 0; element < 8; ++element) {
      store_records(early[element], late[element],
                    records + (first + element * element_step) * lanes, group_step * lanes);
    }
  }
}

inline void interleave(const uint16_t* const* halves, Order order, size_t pixels,
                       uint16_t* records) {
  if (order == Order::natural) {
    interleave_in<Order::natural>(halves, pixels, records);
  } else {
    interleave_in<Order::scrambled>(halves, pixels, records);
  }
}

inline void unscramble(uint16_t* halves, size_t pixels) {
  for (uint16_t* column = halves; column < halves + pixels; column += column_pixels) {
    Bits rows[2][8];
    __builtin_memcpy(rows, column, sizeof rows);
    for (size_t half = 0; half < 2; ++half) {
      transpose_halves(rows[half]);
#pragma GCC unroll 8
      for (size_t element = 0; element < 8; ++element) {
        const auto* groups = reinterpret_cast<const uint8_t*>(&rows[half][element]);
        for (size_t group = 0; group < width / 16; ++group) {
          __builtin_memcpy(column + 128 * group + 64 * half + 8 * element, groups + 16 * group, 16);
        }
      }
    }
  }
}

// How two halves make a number.
enum class Reading { narrow, unsigned_wide, signed_wide, floating };

RINGSUM_INLINE Reading reading_of(PixelType type, bool wide) {
  if (type == PixelType::float32) return Reading::floating;
  if (!wide) return Reading::narrow;
  return type == PixelType::uint32 ? Reading::unsigned_wide : Reading::signed_wide;
}

RINGSUM_INLINE Integers load_widened(const uint16_t* from) {
#if defined(__AVX512F__)
  return Integers(_mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(from)));
#elif defined(__AVX2__)
  return Integers(_mm256_cvtepu16_epi32(load<__m128i>(from)));
#elif RINGSUM_VECTOR_BYTES == 16
  return Integers(zip<uint16_t, 0>(Bits{load<uint64_t>(from), 0}, Bits{}));
#else
  return __builtin_convertvector(load<Vector<uint16_t, width / 2> >(from), Integers);
#endif
}

// Rounds once, so a value is the same float however it is read.
template <Reading reading>
RINGSUM_INLINE Floats read_floats(const uint16_t* low, const uint16_t* high, size_t at) {
  const Integers lower = load_widened(low + at);
  if constexpr (reading == Reading::narrow) {
    return __builtin_convertvector(lower, Floats);
  } else if constexpr (reading == Reading::unsigned_wide) {
    return __builtin_convertvector(load_widened(high + at), Floats) * 65536.0F +
           __builtin_convertvector(lower, Floats);
  } else {
    const Integers pattern = Integers(Vector<uint32_t>(load_widened(high + at)) << 16) | lower;
    return reading == Reading::floating ? Floats(pattern)
                                        : __builtin_convertvector(pattern, Floats);
  }
}

// Calls action.operator()<reading>().
template <class Action>
RINGSUM_INLINE void with_reading(Reading reading, const Action& action) {
  switch (reading) {
    case Reading::narrow:
      return action.template operator()<Reading::narrow>();
    case Reading::unsigned_wide:
      return action.template operator()<Reading::unsigned_wide>();
    case Reading::signed_wide:
      return action.template operator()<Reading::signed_wide>();
    case Reading::floating:
      return action.template operator()<Reading::floating>();
  }
}

inline void to_floats(const Halves& halves, Order order, PixelType type, float* out) {
  const size_t pixels = segment_bytes / bytes_of(type);
  uint16_t* const low = halves.low;
  uint16_t* const high = halves.high;
  if (order == Order::scrambled) {
    unscramble(low, pixels);
    if (halves.wide) unscramble(high, pixels);
  }
  if (type == PixelType::float32 && !halves.wide) __builtin_memset(high, 0, pixels * sizeof *high);
  with_reading(reading_of(type, halves.wide), [=]<Reading reading>() {
    for (size_t at = 0; at < pixels; at += floats_per_vector) {
      store(out + at, read_floats<reading>(low, high, at));
    }
  });
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
