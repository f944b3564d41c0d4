// From bit planes to numbers: records of 16 frames, or one frame's halves.
//
// Bit k of byte j of a plane belongs to pixel 8 j + k. A column is one vector from each plane.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// The pixels of a plane's 16 bytes, within which all cheap shuffles stay.
inline constexpr size_t group_pixels = 128;

// Byte j of bytes[k] gets bit k of byte j of each of `live` planes.
template <int live>
RINGSUM_INLINE void planes_to_bytes(const Bits* planes, Bits (&bytes)[8]) {
#pragma GCC unroll 8
  for (int k = 0; k < 8; ++k) bytes[k] = k < live ? planes[k] : Bits{};
  if constexpr (live > 0) transpose_bits<live>(bytes);
}

// Group g of `lower[k]` and `upper[k]` makes the 16 halves at out + g * step + 32 k.
RINGSUM_INLINE void store_halves(const Bits (&lower)[8], const Bits (&upper)[8], uint8_t* out,
                                 size_t step) {
#pragma GCC unroll 4
  for (int k = 0; k < 8; k += 2) {
    store_groups(zip<uint8_t, 0>(lower[k], upper[k]), zip<uint8_t, 1>(lower[k], upper[k]),
                 zip<uint8_t, 0>(lower[k + 1], upper[k + 1]),
                 zip<uint8_t, 1>(lower[k + 1], upper[k + 1]), out + 32 * k, step);
  }
}

// The same few bytes of the planes of several frames. Bytes are transposed across frames first and
// bits across planes second, so that the first step moves only the planes in use. For frames A and
// B, with x0 and x1 for bits 0 and 1 of pixel x, and two pixels to a byte:
//   planes    A: [p0 q0] [p1 q1]   B: [P0 Q0] [P1 Q1]
//   mix       plane 0: [p0 q0][P0 Q0]   plane 1: [p1 q1][P1 Q1]
//   write     record p: [p0 p1][P0 P1]   record q: [q0 q1][Q0 Q1]
// A wide vector takes frames 0 to 7 in its lower half and 8 to 15 in its upper, so that the cheap
// shuffles, which stay within 16 bytes, end in whole records. For 8 frames it takes more pixels.
template <int frames>
struct InterleavedPlanes {
  static constexpr size_t bytes = width * 8 / frames;  // of each plane
  static constexpr size_t record_bytes = lanes * sizeof(uint16_t);

  RINGSUM_INLINE void mix(int bit, const uint8_t* const* sources, size_t at) {
    Bits lines[8];
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) {
      lines[lane] = frames == 8 ? load(sources[lane] + at)
                                : load_two_halves(sources[lane] + at, sources[lane + 8] + at);
    }
    transpose_bytes(lines);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) planes[i][bit] = lines[i];
  }

  // The records of a pixel and of the next.
  RINGSUM_INLINE static void store_two(Bits first, Bits second, uint8_t* out) {
#if RINGSUM_VECTOR_BYTES == 64
    store(out, even_groups(first, second));
    store(out + group_pixels * record_bytes, odd_groups(first, second));
#else
    if constexpr (bytes == 32) {
      store(out, __builtin_shufflevector(first, first, 0, 1));
      store(out + record_bytes, __builtin_shufflevector(second, second, 0, 1));
      store(out + group_pixels * record_bytes, __builtin_shufflevector(first, first, 2, 3));
      store(out + (group_pixels + 1) * record_bytes, __builtin_shufflevector(second, second, 2, 3));
    } else {
      store(out, first);
      store(out + record_bytes, second);
    }
#endif
  }

  template <int live>
  void write(uint8_t* __restrict records) const {
    constexpr int upper_live = live > 8 ? live - 8 : 0;
    for (int i = 0; i < 8; ++i, records += 16 * record_bytes) {
      Bits lower[8];
      Bits upper[8];
      planes_to_bytes<live - upper_live>(planes[i], lower);
      planes_to_bytes<upper_live>(planes[i] + 8, upper);
#pragma GCC unroll 4
      for (int k = 0; k < 8; k += 2) {
        store_two(zip<uint8_t, 0>(lower[k], upper[k]), zip<uint8_t, 0>(lower[k + 1], upper[k + 1]),
                  records + k * record_bytes);
        store_two(zip<uint8_t, 1>(lower[k], upper[k]), zip<uint8_t, 1>(lower[k + 1], upper[k + 1]),
                  records + (8 + k) * record_bytes);
      }
    }
  }

  // Each 16 bytes of planes[i][bit] hold bytes 2 i and 2 i + 1 of the planes of 8 frames.
  Bits planes[8][17];  // the spare one spreads them over the cache's sets
};

// `live` covers the `count` planes.
template <int frames, int live>
void write_records(const uint8_t* const (&sources)[16][lanes], int count, size_t plane_bytes,
                   int used_lanes, uint16_t* records) {
  InterleavedPlanes<frames> mixed;
  for (int bit = count; bit < live; ++bit) {
    for (auto& line : mixed.planes) line[bit] = Bits{};
  }
  for (size_t at = 0; at < plane_bytes; at += mixed.bytes) {
    for (int lane = 0; lane < used_lanes; lane += frames) {
      for (int bit = 0; bit < count; ++bit) mixed.mix(bit, sources[bit] + lane, at);
      mixed.template write<live>(reinterpret_cast<uint8_t*>(records + 8 * at * lanes + lane));
    }
  }
}

template <int frames>
RINGSUM_INLINE auto* records_writer(int count) {
  return count <= 2    ? write_records<frames, 2>
         : count <= 4  ? write_records<frames, 4>
         : count <= 8  ? write_records<frames, 8>
         : count <= 10 ? write_records<frames, 10>
         : count <= 12 ? write_records<frames, 12>
                       : write_records<frames, 16>;
}

inline void planes_to_records(const Planes* planes, PixelType type, int first_bit, int end_bit,
                              int used_lanes, uint16_t* records) {
  const size_t plane_bytes = segment_bytes / 8 / bytes_of(type);
  const int count = end_bit - first_bit;
  const uint8_t* sources[16][lanes];
  for (int lane = 0; lane < lanes; ++lane) {
    const int top = planes[lane].distinct - 1;
    for (int bit = first_bit; bit < end_bit; ++bit) {
      sources[bit - first_bit][lane] = planes[lane].bytes + (bit < top ? bit : top) * plane_bytes;
    }
  }
  // The frames that one vector takes.
  constexpr int of_few = width == 64 ? lanes : few_lanes;
  constexpr int of_all = width == 16 ? few_lanes : lanes;
  auto write = records_writer<of_all>(count);
  if (used_lanes == few_lanes) write = records_writer<of_few>(count);
  write(sources, count, plane_bytes, used_lanes, records);
}

// Bit k of out[pixel] comes from sources[k].
template <int live>
void write_halves(const uint8_t* const (&sources)[live], size_t plane_bytes, uint16_t* out) {
  for (size_t column = 0; column < plane_bytes; column += width) {
    Bits bytes[2][8] = {};
#pragma GCC unroll 2
    for (int part = 0; part < live / 8; ++part) {
#pragma GCC unroll 8
      for (int k = 0; k < 8; ++k) bytes[part][k] = load(sources[8 * part + k] + column);
      transpose_bits<8>(bytes[part]);
      transpose_bytes(bytes[part]);
    }
    store_halves(bytes[0], bytes[1], reinterpret_cast<uint8_t*>(out + 8 * column),
                 group_pixels * sizeof *out);
  }
}

inline void planes_to_bit_records(const Planes* planes, PixelType type, uint16_t* records) {
  const uint8_t* sources[lanes];
  for (int lane = 0; lane < lanes; ++lane) sources[lane] = planes[lane].bytes;
  write_halves(sources, segment_bytes / 8 / bytes_of(type), records);
}

// Bits `first_bit` to `end_bit` of one frame's patterns; `live` is 8 or 16, and covers them.
template <int live>
void write_bits(Planes planes, size_t plane_bytes, int first_bit, int end_bit, uint16_t* out) {
  alignas(64) static constexpr uint8_t empty_plane[segment_bytes / 8] = {};
  const uint8_t* sources[live];
  for (int bit = first_bit; bit < first_bit + live; ++bit) {
    const int stored = bit < planes.distinct ? bit : planes.distinct - 1;
    sources[bit - first_bit] = bit < end_bit ? planes.bytes + stored * plane_bytes : empty_plane;
  }
  write_halves(sources, plane_bytes, out);
}

inline void planes_to_halves(Planes planes, PixelType type, int bits, Halves& out) {
  const auto write = [&](int first_bit, uint16_t* halves) {
    (bits - first_bit <= 8 ? write_bits<8> : write_bits<16>)(planes,
                                                             segment_bytes / 8 / bytes_of(type),
                                                             first_bit, bits, halves);
  };
  write(0, out.low);
  out.wide = bits > 16;
  if (out.wide) write(16, out.high);
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
