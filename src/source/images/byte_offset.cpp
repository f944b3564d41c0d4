#include "source/images/byte_offset.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <bit>
#include <cstring>
#include <limits>

#include "source/images/content.hpp"

namespace ringsum::images {
namespace {

struct Cursor {
  const uint8_t* in;
  const uint8_t* in_end;
  uint8_t* out;
  uint8_t* out_end;
};

template <class T>
T take(Cursor& cursor) {
  if (cursor.in_end - cursor.in < ptrdiff_t{sizeof(T)}) {
    fail("the compressed pixels end before the image is complete");
  }
  T value;
  std::memcpy(&value, cursor.in, sizeof value);
  cursor.in += sizeof value;
  return value;
}

template <class T, class... Wider>
int64_t take_difference(Cursor& cursor) {
  const T value = take<T>(cursor);
  if constexpr (sizeof...(Wider) > 0) {
    if (value == std::numeric_limits<T>::min()) return take_difference<Wider...>(cursor);
  }
  return value;
}

#ifdef __SSE2__
// Eight 16-bit differences become their running sums: 1 2 3 4 ... gives 1 3 6 10 ...
__m128i running_sums(__m128i words) {
  words = _mm_add_epi16(words, _mm_slli_si128(words, 2));
  words = _mm_add_epi16(words, _mm_slli_si128(words, 4));
  return _mm_add_epi16(words, _mm_slli_si128(words, 8));
}

// Stores eight pixels, and returns the last in every lane.
__m128i store_pixels(__m128i doubled_bytes, __m128i previous, uint8_t* out) {
  const __m128i sums = running_sums(_mm_srai_epi16(doubled_bytes, 8));
  const __m128i low = _mm_srai_epi32(_mm_unpacklo_epi16(sums, sums), 16);
  const __m128i high = _mm_srai_epi32(_mm_unpackhi_epi16(sums, sums), 16);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out), _mm_add_epi32(previous, low));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(out + 16), _mm_add_epi32(previous, high));
  return _mm_add_epi32(previous, _mm_shuffle_epi32(high, 0xff));
}

// Decodes 16 pixels at a time up to the next escape, and returns the last pixel. What it stores
// past the escape is overwritten later.
uint32_t decode_single_bytes(Cursor& cursor, uint32_t pixel) {
  __m128i previous = _mm_set1_epi32(pixel);
  while (cursor.in_end - cursor.in >= 16 && cursor.out_end - cursor.out >= 64) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(cursor.in));
    const unsigned escapes = _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(-128)));
    if (escapes & 1) break;
    previous = store_pixels(_mm_unpacklo_epi8(bytes, bytes), previous, cursor.out);
    previous = store_pixels(_mm_unpackhi_epi8(bytes, bytes), previous, cursor.out + 32);
    if (escapes) {
      const int count = std::countr_zero(escapes);
      cursor.in += count;
      cursor.out += 4 * count;
      std::memcpy(&pixel, cursor.out - 4, 4);
      return pixel;
    }
    cursor.in += 16;
    cursor.out += 64;
  }
  return _mm_cvtsi128_si32(previous);
}
#else
uint32_t decode_single_bytes(Cursor& /*cursor*/, uint32_t pixel) { return pixel; }
#endif

template <class T>
size_t decode(std::span<const uint8_t> packed, std::span<uint8_t> out) {
  Cursor cursor{packed.data(), packed.data() + packed.size(), out.data(), out.data() + out.size()};
  T pixel = 0;
  while (cursor.out != cursor.out_end) {
    pixel += static_cast<T>(take_difference<int8_t, int16_t, int32_t, int64_t>(cursor));
    std::memcpy(cursor.out, &pixel, sizeof pixel);
    cursor.out += sizeof pixel;
    if constexpr (sizeof pixel == 4) pixel = decode_single_bytes(cursor, pixel);
  }
  return cursor.in - packed.data();
}

}  // namespace

size_t decode_byte_offset(std::span<const uint8_t> packed, int pixel_bytes,
                          std::span<uint8_t> out) {
  if (pixel_bytes == 1) return decode<uint8_t>(packed, out);
  if (pixel_bytes == 2) return decode<uint16_t>(packed, out);
  if (pixel_bytes == 4) return decode<uint32_t>(packed, out);
  return decode<uint64_t>(packed, out);
}

}  // namespace ringsum::images
