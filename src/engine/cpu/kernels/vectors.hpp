// The vector types and shuffles of one instruction set.
//
// Everything in this folder has internal linkage and calls nothing from the standard library: an
// inline function shared with other code could be linked in its AVX-512 form, and crash older CPUs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "common/pixel_type.hpp"

#define RINGSUM_INLINE [[gnu::always_inline]] inline

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

inline constexpr size_t width = RINGSUM_VECTOR_BYTES;
// The larger has 512 kB of records, which is the whole L2 cache of many processors without AVX-512.
inline constexpr size_t tile_pixels = width == 64 ? 16384 : 8192;

template <class T, size_t bytes>
struct VectorOf {
  typedef T type __attribute__((vector_size(bytes)));  // `using` would drop the attribute
};
template <class T, size_t bytes = width>
using Vector = typename VectorOf<T, bytes>::type;

using Bits = Vector<uint64_t>;
using Integers = Vector<int32_t>;
using Unsigned = Vector<uint32_t>;
using Floats = Vector<float>;
using Doubles = Vector<double>;
inline constexpr size_t floats_per_vector = width / 4;
inline constexpr size_t doubles_per_vector = width / 8;

RINGSUM_INLINE size_t bytes_of(PixelType type) {
  if (type == PixelType::uint8 || type == PixelType::int8) return 1;
  return type == PixelType::uint16 || type == PixelType::int16 ? 2 : 4;
}

template <class V = Bits>
RINGSUM_INLINE V load(const void* from) {
  V vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class V>
RINGSUM_INLINE void store(void* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

RINGSUM_INLINE bool any(Bits bits) {
#if defined(__AVX512F__)
  return _mm512_test_epi64_mask(__m512i(bits), __m512i(bits)) != 0;
#elif defined(__AVX2__)
  return !_mm256_testz_si256(__m256i(bits), __m256i(bits));
#else
  uint64_t merged = 0;
  for (size_t index = 0; index < width / 8; ++index) merged |= bits[index];
  return merged != 0;
#endif
}

// A bit for each element.
RINGSUM_INLINE unsigned sign_bits(Integers values) {
#if defined(__AVX512F__)
  return _mm512_movepi32_mask(__m512i(values));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(values));
#else
  unsigned bits = 0;
  for (size_t index = 0; index < floats_per_vector; ++index) {
    bits |= unsigned{values[index] < 0} << index;
  }
  return bits;
#endif
}

template <class T, int half, size_t... index>
RINGSUM_INLINE Bits zip_indexed(Bits a, Bits b, std::index_sequence<index...> /*unused*/) {
  constexpr size_t group = 16 / sizeof(T);
  return Bits(__builtin_shufflevector(Vector<T>(a), Vector<T>(b),
                                      (index / group * group + half * group / 2 +
                                       index % group / 2 + index % 2 * sizeof...(index))...));
}

// Within each 16 bytes, alternates the elements of the lower (0) or upper (1) half of `a` and `b`.
// With 32-bit elements, abcd and ABCD give aAbB or cCdD.
template <class T, int half>
RINGSUM_INLINE Bits zip(Bits a, Bits b) {
  return zip_indexed<T, half>(a, b, std::make_index_sequence<width / sizeof(T)>{});
}

template <class T>
RINGSUM_INLINE void zip_pair(Bits a, Bits b, Bits& lower, Bits& upper) {
  lower = zip<T, 0>(a, b);
  upper = zip<T, 1>(a, b);
}

// Three rounds of zipping, each on elements twice as wide as the last. Two do for 4 lines of 4:
//   abcd    ae bf    aeim
//   efgh -> cg dh -> bfjn
//   ijkl    im jn    cgko
//   mnop    ko lp    dhlp
template <class Single, class Pair, class Four>
RINGSUM_INLINE void zip_lines(Bits (&lines)[8]) {
  Bits pairs[8];
  Bits fours[8];
#pragma GCC unroll 4
  for (int i = 0; i < 8; i += 2) zip_pair<Single>(lines[i], lines[i + 1], pairs[i], pairs[i + 1]);
  zip_pair<Pair>(pairs[0], pairs[2], fours[0], fours[1]);
  zip_pair<Pair>(pairs[1], pairs[3], fours[2], fours[3]);
  zip_pair<Pair>(pairs[4], pairs[6], fours[4], fours[5]);
  zip_pair<Pair>(pairs[5], pairs[7], fours[6], fours[7]);
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i)
    zip_pair<Four>(fours[i], fours[i + 4], lines[2 * i], lines[2 * i + 1]);
}

// Within each 16 bytes, 16-bit element j of line i becomes element i of line j.
RINGSUM_INLINE void transpose_halves(Bits (&lines)[8]) {
  zip_lines<uint16_t, uint32_t, uint64_t>(lines);
}

// Within each 16 bytes, byte j of line i becomes byte i + 8 (j % 2) of line j / 2.
RINGSUM_INLINE void transpose_bytes(Bits (&lines)[8]) {
  zip_lines<uint8_t, uint16_t, uint32_t>(lines);
}

// Half a vector from each place.
RINGSUM_INLINE Bits load_two_halves(const uint8_t* lower, const uint8_t* upper) {
#if defined(__AVX512F__)
  return Bits(_mm512_mask_broadcast_i64x4(_mm512_castsi256_si512(load<__m256i>(lower)), 0xf0,
                                          load<__m256i>(upper)));
#elif defined(__AVX2__)
  return Bits(_mm256_blend_epi32(_mm256_castsi128_si256(load<__m128i>(lower)),
                                 _mm256_broadcastsi128_si256(load<__m128i>(upper)), 0xf0));
#else
  uint8_t both[width];
  __builtin_memcpy(both, lower, width / 2);
  __builtin_memcpy(both + width / 2, upper, width / 2);
  return load(both);
#endif
}

#if RINGSUM_VECTOR_BYTES == 64
// Groups (of 16 bytes) 0 and 2 of `a`, then those of `b`.
RINGSUM_INLINE Bits even_groups(Bits a, Bits b) {
  return __builtin_shufflevector(a, b, 0, 1, 4, 5, 8, 9, 12, 13);
}
RINGSUM_INLINE Bits odd_groups(Bits a, Bits b) {
  return __builtin_shufflevector(a, b, 2, 3, 6, 7, 10, 11, 14, 15);
}
#endif

// Group g (16 bytes) of a, b, c and d in turn goes to the 64 bytes at out + g * step.
RINGSUM_INLINE void store_groups(Bits a, Bits b, Bits c, Bits d, uint8_t* out, size_t step) {
#if RINGSUM_VECTOR_BYTES == 64
  store(out, even_groups(even_groups(a, b), even_groups(c, d)));
  store(out + step, even_groups(odd_groups(a, b), odd_groups(c, d)));
  store(out + 2 * step, odd_groups(even_groups(a, b), even_groups(c, d)));
  store(out + 3 * step, odd_groups(odd_groups(a, b), odd_groups(c, d)));
#elif RINGSUM_VECTOR_BYTES == 32
  store(out, __builtin_shufflevector(a, b, 0, 1, 4, 5));
  store(out + 32, __builtin_shufflevector(c, d, 0, 1, 4, 5));
  store(out + step, __builtin_shufflevector(a, b, 2, 3, 6, 7));
  store(out + step + 32, __builtin_shufflevector(c, d, 2, 3, 6, 7));
#else
  const Bits all[] = {a, b, c, d};
  for (int index = 0; index < 4; ++index) store(out + 16 * index, all[index]);
  static_cast<void>(step);
#endif
}

// Exchanges the bits of `b` under `mask` with those of `a` that lie `shift` places higher. Without
// a select instruction, both are flipped where they differ. With shift 2 and mask 0011:
//   a 10 11, b 01 00:  differing = 10 ^ 00 = 10,  b = 01 10,  a = 00 11
template <int shift, uint64_t mask>
RINGSUM_INLINE void exchange(Bits& a, Bits& b) {
#ifdef __AVX512F__
  constexpr int select = 0xca;  // first ? second : third
  const __m512i low = _mm512_set1_epi64(mask);
  const Bits down = a >> shift;
  a = Bits(_mm512_ternarylogic_epi64(low, __m512i(a), __m512i(b << shift), select));
  b = Bits(_mm512_ternarylogic_epi64(low, __m512i(down), __m512i(b), select));
#else
  const Bits differing = ((a >> shift) ^ b) & mask;
  b ^= differing;
  a ^= differing << shift;
#endif
}

// Within each byte, bit j of line i becomes bit i of line j. The corners of each 2 x 2 square are
// exchanged, then those of each 4 x 4, and of the whole. With 4 lines, highest bit first:
//   dcba    gcea    miea
//   hgfe -> hdfb -> njfb
//   lkji    okmi    okgc
//   ponm    plnj    plhd
// Only the first `live` lines, 2, 4 or 8, are read: the others count as 0.
template <int live>
RINGSUM_INLINE void transpose_bits(Bits (&lines)[8]) {
  constexpr uint64_t low_four = 0x0f0f0f0f0f0f0f0f;
#pragma GCC unroll 4
  for (int i = 0; i < live; i += 2) exchange<1, 0x5555555555555555>(lines[i], lines[i + 1]);
  if constexpr (live == 2) {
#pragma GCC unroll 8
    for (int i = 7; i >= 0; --i) lines[i] = lines[i % 2] >> (i & 6) & 0x0303030303030303;
    return;
  }
#pragma GCC unroll 4
  for (int i = 0; i < live / 2; ++i) {
    exchange<2, 0x3333333333333333>(lines[i + (i & 2)], lines[i + (i & 2) + 2]);
  }
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    if constexpr (live == 8) {
      exchange<4, low_four>(lines[i], lines[i + 4]);
    } else {
      lines[i + 4] = lines[i] >> 4 & low_four;
      lines[i] &= low_four;
    }
  }
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
