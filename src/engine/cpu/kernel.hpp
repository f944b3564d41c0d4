// The inner loops of the CPU engine: one source, compiled once for each instruction set.
//
// A frame is never whole. It is decoded a segment at a time into 16-bit halves; the segments of 16
// frames are interleaved, so that a vector holds one pixel of every frame; and each weight is then
// one multiply-add for all 16. Kernels allocate nothing and throw nothing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/pixel_type.hpp"
#include "engine/share.hpp"
#include "engine/validity.hpp"
#include "plan/quad.hpp"

namespace ringsum::cpu {

constexpr int lanes = 16;  // frames integrated together

// The LZ4 decoder may read and write this far past the end of its buffers.
constexpr size_t lz4_padding = 128;

// A segment is as large as bitshuffle's default block, and fits the L1 cache.
constexpr size_t segment_bytes = 8192;
constexpr size_t segment_pixels(PixelType type) { return segment_bytes / pixel_bytes(type); }

// Four detector rows or so: enough pixels for each bin to pay for its loop, within the L2 cache.
constexpr size_t tile_pixels = 8192;

// The bit planes of one segment. Planes from `distinct` on equal the last one, and are not stored.
struct Planes {
  const uint8_t* bytes;
  int distinct;
};

// A segment's pixels as 32-bit patterns cut in two. Invalid pixels are 0; inactive ones are finite.
struct Halves {
  uint16_t* low;
  uint16_t* high;     // written only if `wide`: otherwise all 0
  uint64_t* invalid;  // a bit for each pixel, written only if `has_invalid`
  bool wide;
  bool has_invalid;
};

// The order in which Halves hold their pixels. Bit planes are cheapest to leave scrambled, as the
// interleaving undoes that at no cost.
enum class Order { natural, scrambled };

struct TileWeights {
  const Run* runs;
  size_t run_count;
  const Quad* quads;
};

// One tile of 16 frames: for each pixel, a half from each frame.
struct Records {
  const uint16_t* low;
  const uint16_t* high;  // null if all 0, but never for floats
  PixelType type;
};

// What to sum over a bin's pixels.
enum class Moment {
  raw,             // w raw
  raw_in_float64,  // the same, at a third of the speed
  excess,          // w^2 max(raw - 1, 0): the Poisson variance above its floor
};

// A bin's pixels, side by side. The last three are null together where all pixels have no dark, the
// Poisson variance and a full share.
struct Gathered {
  const float* weight;
  const float* norm;
  const float* raw;  // NaN if invalid
  const float* dark;
  const float* variance;  // negative for the Poisson variance
  const Share* share;
};

// A bin's pixels, each term times its weight w. An invalid or rejected one has zeros throughout.
struct Terms {
  double* signal;    // w s
  double* norm;      // w n
  double* weight;    // w
  double* variance;  // w^2 sigma^2
  size_t count;      // the passes need it padded with zeros to a multiple of term_padding
};
constexpr size_t term_padding = 16;

struct TermSums {
  double signal;
  double norm;
  double weight;
  double variance;
  double norm_squares;
};

struct Kernel {
  const char* name;

  // Expands one LZ4 block to exactly `size` bytes; returns 0 if it is damaged. With a `plane_bytes`
  // other than 0 it may stop early, at a plane that all later ones repeat, and returns the bytes up
  // to that plane's end.
  size_t (*expand_lz4)(const uint8_t* in, size_t in_size, uint8_t* out, size_t size,
                       size_t plane_bytes);

  // Both fill `out` with one segment, scrambled and natural respectively. `active` has a bit for
  // each of its pixels.
  void (*split_planes)(Planes planes, const Validity& validity, const uint64_t* active,
                       Halves& out);
  void (*split_values)(const uint8_t* values, const Validity& validity, const uint64_t* active,
                       Halves& out);

  // records[pixel * lanes + lane] = halves[lane][pixel]
  void (*interleave)(const uint16_t* const* halves, Order order, size_t pixels, uint16_t* records);
  // Writes one segment in pixel order, and uses up `halves`.
  void (*to_floats)(const Halves& halves, Order order, PixelType type, float* out);

  // Both add to `sums`, [bin * lanes + lane] and [bin], and give a frame the very same bits.
  void (*integrate_lanes)(TileWeights weights, Records records, Moment moment, double* sums);
  void (*integrate_single)(TileWeights weights, const float* values, Moment moment, double* sums);

  void (*make_terms)(const Gathered& pixels, const Terms& terms);
  TermSums (*sum_terms)(const Terms& terms);
  // The sum of (w s - mean w n)^2.
  double (*sum_spread)(const Terms& terms, double mean);
  // Rejects the pixels further than `reach` from `mean`, and tells whether there were any.
  bool (*reject_terms)(const Terms& terms, double mean, double reach);
};

namespace avx512 {
extern const Kernel kernel;
}
namespace avx2 {
extern const Kernel kernel;
}
namespace portable {
extern const Kernel kernel;
}

}  // namespace ringsum::cpu
