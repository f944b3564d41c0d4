// From Halves to the forms that are integrated: records of 16 frames, or one frame's floats.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

inline constexpr size_t halves_per_vector = width / 2;

inline void halves_to_records(const uint16_t* const* halves, size_t pixels, uint16_t* records) {
  constexpr size_t record_bytes = lanes * sizeof *records;
  for (size_t at = 0; at < pixels; at += halves_per_vector) {
    Bits early[8];
    Bits late[8];
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) early[lane] = load(halves[lane] + at);
    transpose_halves(early);
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) late[lane] = load(halves[8 + lane] + at);
    transpose_halves(late);
#pragma GCC unroll 4
    for (int i = 0; i < 8; i += 2) {
      store_groups(early[i], late[i], early[i + 1], late[i + 1],
                   reinterpret_cast<uint8_t*>(records + (at + i) * lanes), 8 * record_bytes);
    }
  }
}

// How a bit, or one or two halves, make a number. Up to `half` it cannot be negative.
enum class Reading { bit, small_half, half, unsigned_wide, signed_wide, floating };

// An integer n below 2^11, taken as a float16, is exactly n / 2^24: 0x0005 is the subnormal
// 5 / 2^24, and 0x0405 is (1 + 5 / 1024) / 2^14 = 1029 / 2^24. One instruction makes a float of
// that, where an integer needs two. The sum is multiplied by `reading_scale` afterwards.
inline constexpr int small_half_bits = 11;
template <Reading reading>
inline constexpr float reading_scale = reading == Reading::small_half ? 0x1p24F : 1;

RINGSUM_INLINE Reading reading_of(PixelType type, int bits) {
  if (type == PixelType::float32) return Reading::floating;
#ifdef __F16C__
  if (bits <= small_half_bits) return Reading::small_half;
#endif
  if (bits <= 16) return Reading::half;
  return type == PixelType::uint32 ? Reading::unsigned_wide : Reading::signed_wide;
}

RINGSUM_INLINE Integers load_widened(const uint8_t* from) {
#if defined(__AVX512F__)
  return Integers(_mm512_maskz_cvtepu8_epi32(0xffff, load<__m128i>(from)));
#elif defined(__AVX2__)
  return Integers(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<int64_t>(from))));
#elif RINGSUM_VECTOR_BYTES == 16
  const auto four = Bits(Vector<uint32_t>{load<uint32_t>(from), 0, 0, 0});
  return Integers(zip<uint16_t, 0>(zip<uint8_t, 0>(four, Bits{}), Bits{}));
#else
  return __builtin_convertvector(load<Vector<uint8_t, width / 4> >(from), Integers);
#endif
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

RINGSUM_INLINE Floats load_float16(const uint16_t* from) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xffff, load<__m256i>(from));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(load<__m128i>(from));
#else
  return __builtin_convertvector(load_widened(from), Floats) / reading_scale<Reading::small_half>;
#endif
}

// Rounds once, so a value is the same float however it is read.
template <Reading reading>
RINGSUM_INLINE Floats read_floats(const uint16_t* low, const uint16_t* high, size_t at) {
  const Integers lower = load_widened(low + at);
  if constexpr (reading == Reading::small_half) {
    return load_float16(low + at);
  } else if constexpr (reading == Reading::half) {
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

// Calls action.operator()<reading>(), for a reading of halves.
template <class Action>
RINGSUM_INLINE void with_reading(Reading reading, const Action& action) {
  switch (reading) {
    case Reading::small_half:
      return action.template operator()<Reading::small_half>();
    case Reading::half:
      return action.template operator()<Reading::half>();
    case Reading::unsigned_wide:
      return action.template operator()<Reading::unsigned_wide>();
    case Reading::signed_wide:
      return action.template operator()<Reading::signed_wide>();
    default:
      return action.template operator()<Reading::floating>();
  }
}

inline void halves_to_floats(const Halves& halves, PixelType type, float* out) {
  const size_t pixels = segment_bytes / bytes_of(type);
  uint16_t* const low = halves.low;
  uint16_t* const high = halves.high;
  if (type == PixelType::float32 && !halves.wide) __builtin_memset(high, 0, pixels * sizeof *high);
  with_reading(reading_of(type, halves.wide ? 32 : 16), [=]<Reading reading>() {
    for (size_t at = 0; at < pixels; at += floats_per_vector) {
      store(out + at, read_floats<reading>(low, high, at) * reading_scale<reading>);
    }
  });
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
