// The inner loops of the CPU engine: one source, compiled once for each instruction set.
//
// A frame is never whole. It is decoded a segment at a time; the segments of 16 frames are
// transposed into records, so that a vector holds one pixel of every frame; and each weight is then
// one multiply-add for all 16. A nearly dark frame has its lit pixels listed instead, and a
// faint one those of more than one count. Kernels allocate nothing and throw nothing.
#pragma once

#include <cstddef>
#include <cstdint>

#include "common/pixel_type.hpp"
#include "engine/validity.hpp"
#include "plan/quad.hpp"

namespace ringsum::cpu {

constexpr int lanes = 16;      // frames integrated together
constexpr int few_lanes = 8;   // for no more frames than this, kernels may skip the other lanes
constexpr int carry_bits = 4;  // by which their sum can be longer than they are

// The LZ4 decoders may read and write this far past the end of their buffers. The one for lanes may
// also read this far before a block.
constexpr size_t lz4_padding = 128;

// A segment is as large as bitshuffle's default block, and fits the L1 cache.
constexpr size_t segment_bytes = 8192;
constexpr size_t segment_pixels(PixelType type) { return segment_bytes / pixel_bytes(type); }

// A tile is a few rows of pixels: enough for each bin to pay for its loop, within the L2 cache.
constexpr size_t most_tile_pixels = 16384;

// Where a segment is expanded. The odd size keeps neighbours out of each other's cache sets.
struct alignas(64) SegmentScratch {
  uint8_t bytes[segment_bytes + lz4_padding + 64];
};

// An LZ4 block that expands to one segment.
struct StoredBlock {
  const uint8_t* bytes;  // null if there is none
  size_t size;
};

// The bit planes of one segment. Planes from `distinct` on equal the last one, and are not stored.
struct Planes {
  uint8_t* bytes;
  int distinct;
};

// 64 pixels of a bitmap.
struct PixelWord {
  int64_t index;
  uint64_t bits;
};

// What decides which of a segment's pixels count, and the invalid ones found among the active.
struct Screen {
  const Validity* validity;
  const uint64_t* active;  // a bit for each pixel
  PixelWord* invalid;      // the words that are not 0, in order, numbered within the segment
  size_t invalid_words;
  PixelWord* overloaded;  // likewise, for the overloads among them
  size_t overloaded_words;
  bool has_top_bit = false;  // in a pattern that is left; found only for plain values
};

// A segment's pixels as 32-bit patterns cut in two. Invalid pixels are 0, inactive ones anything.
struct Halves {
  uint16_t* low;
  uint16_t* high;  // written only if `wide`: otherwise all 0
  bool wide;
};

// The lit pixels of a segment are listed only if they are no more than one in this many.
constexpr size_t listed_one_in = 32;
constexpr int too_many_lit = -1;

struct LitPixel {
  uint32_t pixel;  // within the segment
  float value;
};

struct TileWeights {
  const Run* runs;
  size_t run_count;
  const Quad* quads;
};

// One tile of 16 frames: for each pixel, a half from each frame.
struct Records {
  const uint16_t* low;
  const uint16_t* high;  // the upper halves, if `bits` is over 16
  int bits;              // enough for the active pixels; always 32 for floats
  PixelType type;
  bool has_bit_records = false;  // `low` has one half for each pixel, with a bit from each frame
  int used_lanes = lanes;        // or few_lanes; the others hold anything, and so may their sums
};

// What is summed over each bin's pixels.
struct Accumulators {
  double* raw;      // w raw
  double* excess;   // w^2 max(raw - floor, 0), for Poisson errors; null without them
  float floor;      // as ErrorRules::least_pixel_variance
  bool in_float64;  // every step of `raw`, at a third of the speed
};

struct BinKernel;

struct Kernel {
  const char* name;
  size_t tile_pixels;
  int lane_groups;  // that go through a tile in turn, if the L2 cache can keep its weights for them

  // Expands one LZ4 block to exactly `size` bytes; returns 0 if it is damaged. With a `plane_bytes`
  // other than 0 it may stop early, at a plane that all later ones repeat, and returns the bytes up
  // to that plane's end.
  size_t (*expand_lz4)(const uint8_t* in, size_t in_size, uint8_t* out, size_t size,
                       size_t plane_bytes);

  // The same for a segment in each lane, at once. `written` gets what expand_lz4 would return.
  void (*expand_lz4_lanes)(const StoredBlock* blocks, size_t plane_bytes, SegmentScratch* out,
                           size_t* written);

  // Finds the invalid pixels and clears them. Returns how many bits the patterns of the active
  // pixels need.
  int (*screen_planes)(Planes planes, Screen& screen);
  // records[pixel * lanes + lane] = bits `first_bit` to `end_bit` of the pattern, 16 at most
  void (*planes_to_records)(const Planes* planes, PixelType type, int first_bit, int end_bit,
                            int used_lanes, uint16_t* records);
  // Bit `lane` of records[pixel] = the lowest bit of the pattern. Null in kernels without mask
  // registers, where such records are slower than halves.
  void (*planes_to_bit_records)(const Planes* planes, PixelType type, uint16_t* records);
  void (*planes_to_halves)(Planes planes, PixelType type, int bits, Halves& out);

  // Lists the pixels of screened planes whose patterns need more than `kept_bits`, 0 or 1, and
  // returns how many they are, or too_many_lit. If a bit is kept, those listed are cleared.
  int (*list_lit)(Planes planes, const Screen& screen, int kept_bits, LitPixel* out);

  // Both screen a segment of plain values.
  void (*values_to_halves)(const uint8_t* values, Screen& screen, Halves& out);
  void (*values_to_floats)(const uint8_t* values, Screen& screen, float* out);

  // records[pixel * lanes + lane] = halves[lane][pixel]
  void (*halves_to_records)(const uint16_t* const* halves, size_t pixels, uint16_t* records);
  void (*halves_to_floats)(const Halves& halves, PixelType type, float* out);

  // Both add to `sums`, [bin * lanes + lane] and [bin], and give a frame the very same bits.
  void (*integrate_lanes)(TileWeights weights, Records records, Accumulators sums);
  void (*integrate_single)(TileWeights weights, const float* values, Accumulators sums);

  // Writes the `bits` + carry_bits planes of the sum of all lanes, whose patterns have `bits` bits.
  void (*sum_planes)(const Planes* planes, PixelType type, int bits, uint8_t* out);
  // Adds a segment of each of up to 16 images to `sums`: integers exactly, and floats in turn.
  void (*add_halves)(const Halves* images, size_t count, PixelType type, double* sums);

  const BinKernel* bins;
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
