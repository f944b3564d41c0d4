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

// One column of 16 frames. Group g of planes[i][bit] holds byte 16 g + i of every frame's plane.
// Frames change places before bits do, as there are then only the planes in use to move.
struct MixedColumn {
  RINGSUM_INLINE void mix(int bit, const uint8_t* const* sources, size_t column) {
    Bits early[8];
    Bits late[8];
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) early[lane] = load(sources[lane] + column);
    transpose_bytes(early);
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) late[lane] = load(sources[8 + lane] + column);
    transpose_bytes(late);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) {
      zip_pair<uint64_t>(early[i], late[i], planes[2 * i][bit], planes[2 * i + 1][bit]);
    }
  }

  template <int live, int record_bits>
  void write(uint8_t* __restrict records) const {
    constexpr size_t record_bytes = lanes * record_bits / 8;
    constexpr size_t step = group_pixels * record_bytes;
    for (int i = 0; i < 16; ++i, records += 8 * record_bytes) {
      Bits lower[8];
      planes_to_bytes<(live == 4 ? 4 : 8)>(planes[i], lower);
      if constexpr (record_bits == 8) {
        store_groups(lower[0], lower[1], lower[2], lower[3], records, step);
        store_groups(lower[4], lower[5], lower[6], lower[7], records + 64, step);
      } else {
        Bits upper[8];
        planes_to_bytes<(live > 8 ? live - 8 : 0)>(planes[i] + 8, upper);
        store_halves(lower, upper, records, step);
      }
    }
  }

  Bits planes[16][17];  // the spare one spreads them over the cache's sets
};

inline void planes_to_records(const Planes* planes, PixelType type, int first_bit, int end_bit,
                              int record_bits, void* records) {
  const size_t plane_bytes = segment_bytes / 8 / bytes_of(type);
  const int count = end_bit - first_bit;
  const uint8_t* sources[16][lanes];
  for (int lane = 0; lane < lanes; ++lane) {
    const int top = planes[lane].distinct - 1;
    for (int bit = first_bit; bit < end_bit; ++bit) {
      sources[bit - first_bit][lane] = planes[lane].bytes + (bit < top ? bit : top) * plane_bytes;
    }
  }
  const int live = count <= 4 ? 4 : (count + 3) / 4 * 4;
  MixedColumn mixed;
  for (int bit = count; bit < live; ++bit) {
    for (auto& row : mixed.planes) row[bit] = Bits{};
  }
  for (size_t column = 0; column < plane_bytes; column += width) {
    for (int bit = 0; bit < count; ++bit) mixed.mix(bit, sources[bit], column);
    uint8_t* const out = static_cast<uint8_t*>(records) + column * lanes * record_bits;
    if (record_bits == 8) {
      live == 4 ? mixed.write<4, 8>(out) : mixed.write<8, 8>(out);
    } else if (live <= 8) {
      live == 4 ? mixed.write<4, 16>(out) : mixed.write<8, 16>(out);
    } else {
      live == 12 ? mixed.write<12, 16>(out) : mixed.write<16, 16>(out);
    }
  }
}

// Bits `first_bit` to `end_bit` of one frame's patterns; `live` is 8 or 16, and covers them.
template <int live>
void write_halves(Planes planes, size_t plane_bytes, int first_bit, int end_bit, uint16_t* out) {
  alignas(64) static constexpr uint8_t empty_plane[segment_bytes / 8] = {};
  const uint8_t* sources[live];
  for (int bit = first_bit; bit < first_bit + live; ++bit) {
    const int stored = bit < planes.distinct ? bit : planes.distinct - 1;
    sources[bit - first_bit] = bit < end_bit ? planes.bytes + stored * plane_bytes : empty_plane;
  }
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

inline void planes_to_halves(Planes planes, PixelType type, int bits, Halves& out) {
  const auto write = [&](int first_bit, uint16_t* halves) {
    (bits - first_bit <= 8 ? write_halves<8> : write_halves<16>)(planes,
                                                                 segment_bytes / 8 / bytes_of(type),
                                                                 first_bit, bits, halves);
  };
  write(0, out.low);
  out.wide = bits > 16;
  if (out.wide) write(16, out.high);
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET
