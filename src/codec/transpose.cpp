#include "codec/transpose.hpp"

#include <array>
#include <cstring>
#include <type_traits>

namespace ringsum {
namespace {

// The compiler's own vectors, which become SSE2 or NEON.
constexpr size_t lanes = 16;
using Bytes = uint8_t __attribute__((vector_size(lanes)));
using Words = uint64_t __attribute__((vector_size(lanes)));

Bytes load(const uint8_t* from) {
  Bytes vector;
  std::memcpy(&vector, from, lanes);
  return vector;
}

void store(Bytes vector, uint8_t* to) { std::memcpy(to, &vector, lanes); }

// A perfect shuffle of all the bytes rotates each byte's index left by one bit, so `Rounds` of them
// transpose a matrix that has 2^Rounds rows.
template <int Rounds, size_t Count>
[[gnu::always_inline]] inline std::array<Bytes, Count> shuffled(
    const std::array<Bytes, Count>& in) {
  if constexpr (Rounds == 0) {
    return in;
  } else {
    std::array<Bytes, Count> out;
#pragma GCC unroll 32
    for (size_t i = 0; i < Count / 2; ++i) {
      const Bytes a = in[i], b = in[i + Count / 2];
      out[2 * i] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      out[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                               14, 30, 15, 31);
    }
    return shuffled<Rounds - 1>(out);
  }
}

// In every lane at once, bit j of row i changes places with bit i of row j. The three steps swap
// the off-diagonal corners of the 2 x 2, the 4 x 4 and the 8 x 8 squares.
[[gnu::always_inline]] inline void transpose_bits(std::array<Words, 8>& rows) {
  constexpr uint64_t masks[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
#pragma GCC unroll 3
  for (int step = 0; step < 3; ++step) {
    const int distance = 1 << step;
#pragma GCC unroll 8
    for (int row = 0; row < 8; ++row) {
      if ((row & distance) != 0) continue;
      const Words difference = ((rows[row] >> distance) ^ rows[row + distance]) & masks[step];
      rows[row + distance] ^= difference;
      rows[row] ^= difference << distance;
    }
  }
}

// The same for one square: byte i of the result is made of bit i of each input byte.
void transpose_square(const uint8_t* in, size_t in_stride, uint8_t* out, size_t out_stride) {
  uint64_t square = 0;
  for (size_t i = 0; i < 8; ++i) square |= uint64_t{in[i * in_stride]} << (8 * i);
  const auto swap_corners = [&](int distance, uint64_t mask) {
    const uint64_t difference = (square ^ (square >> distance)) & mask;
    square ^= difference ^ (difference << distance);
  };
  swap_corners(7, 0x00aa00aa00aa00aa);
  swap_corners(14, 0x0000cccc0000cccc);
  swap_corners(28, 0x00000000f0f0f0f0);
  for (size_t i = 0; i < 8; ++i) out[i * out_stride] = static_cast<uint8_t>(square >> (8 * i));
}

constexpr int log2_of(size_t power) { return __builtin_ctzl(power); }

// These three do as many whole vectors of each plane as there are, and return the bytes done.
template <size_t Width>
size_t vectors_to_bit_planes(const uint8_t* in, size_t plane_bytes, uint8_t* planes) {
  size_t at = 0;
  for (; at + lanes <= plane_bytes; at += lanes) {
    std::array<Bytes, 8 * Width> vectors;
    std::memcpy(&vectors, in + at * 8 * Width, sizeof vectors);
    vectors = shuffled<log2_of(lanes)>(vectors);
    for (size_t byte = 0; byte < Width; ++byte) {
      std::array<Words, 8> rows;
      for (size_t i = 0; i < 8; ++i) rows[i] = Words(vectors[i * Width + byte]);
      transpose_bits(rows);
      for (size_t i = 0; i < 8; ++i) {
        store(Bytes(rows[i]), planes + (8 * byte + i) * plane_bytes + at);
      }
    }
  }
  return at;
}

template <size_t Width>
size_t vectors_from_bit_planes(const uint8_t* planes, size_t plane_bytes, uint8_t* out) {
  size_t at = 0;
  for (; at + lanes <= plane_bytes; at += lanes) {
    std::array<Bytes, 8 * Width> vectors;
    for (size_t byte = 0; byte < Width; ++byte) {
      std::array<Words, 8> rows;
      for (size_t i = 0; i < 8; ++i) {
        rows[i] = Words(load(planes + (8 * byte + i) * plane_bytes + at));
      }
      transpose_bits(rows);
      for (size_t i = 0; i < 8; ++i) vectors[i * Width + byte] = Bytes(rows[i]);
    }
    vectors = shuffled<log2_of(8 * Width)>(vectors);
    std::memcpy(out + at * 8 * Width, &vectors, sizeof vectors);
  }
  return at;
}

template <size_t Width>
size_t vectors_from_byte_planes(const uint8_t* planes, size_t plane_bytes, uint8_t* out) {
  size_t at = 0;
  for (; at + lanes <= plane_bytes; at += lanes) {
    std::array<Bytes, Width> vectors;
    for (size_t byte = 0; byte < Width; ++byte) {
      vectors[byte] = load(planes + byte * plane_bytes + at);
    }
    vectors = shuffled<log2_of(Width)>(vectors);
    for (size_t i = 0; i < Width; ++i) store(vectors[i], out + at * Width + i * lanes);
  }
  return at;
}

// Calls `vectorised` with the width as a constant. Other widths leave all the work to the caller.
template <class Vectorised>
size_t with_width(size_t element_bytes, const Vectorised& vectorised) {
  if (element_bytes == 1) return vectorised(std::integral_constant<size_t, 1>());
  if (element_bytes == 2) return vectorised(std::integral_constant<size_t, 2>());
  if (element_bytes == 4) return vectorised(std::integral_constant<size_t, 4>());
  if (element_bytes == 8) return vectorised(std::integral_constant<size_t, 8>());
  return 0;
}

}  // namespace

void to_bit_planes(const uint8_t* in, size_t elements, size_t element_bytes, uint8_t* planes) {
  const size_t plane_bytes = elements / 8;
  size_t at = with_width(element_bytes, [&](auto width) {
    return vectors_to_bit_planes<width()>(in, plane_bytes, planes);
  });
  for (; at < plane_bytes; ++at) {
    for (size_t byte = 0; byte < element_bytes; ++byte) {
      transpose_square(in + 8 * at * element_bytes + byte, element_bytes,
                       planes + 8 * byte * plane_bytes + at, plane_bytes);
    }
  }
}

void from_bit_planes(const uint8_t* planes, size_t elements, size_t element_bytes, uint8_t* out) {
  const size_t plane_bytes = elements / 8;
  size_t at = with_width(element_bytes, [&](auto width) {
    return vectors_from_bit_planes<width()>(planes, plane_bytes, out);
  });
  for (; at < plane_bytes; ++at) {
    for (size_t byte = 0; byte < element_bytes; ++byte) {
      transpose_square(planes + 8 * byte * plane_bytes + at, plane_bytes,
                       out + 8 * at * element_bytes + byte, element_bytes);
    }
  }
}

void from_byte_planes(const uint8_t* planes, size_t elements, size_t element_bytes, uint8_t* out) {
  size_t at = with_width(element_bytes, [&](auto width) {
    return vectors_from_byte_planes<width()>(planes, elements, out);
  });
  for (; at < elements; ++at) {
    for (size_t byte = 0; byte < element_bytes; ++byte) {
      out[at * element_bytes + byte] = planes[byte * elements + at];
    }
  }
}

}  // namespace ringsum
