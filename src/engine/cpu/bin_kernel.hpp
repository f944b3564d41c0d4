// The inner loops for statistics that need a bin's pixels more than once.
//
// A few frames are decoded into one image, in which a pixel's record holds all their values. One
// load then gathers a pixel for all of them, and they share the reading of the weights. After the
// gathering each frame has arrays of its own, so its result cannot depend on the others.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/moments.hpp"

namespace ringsum::cpu {

// The image is made of chunks of this many consecutive pixels, each in a slot of its own.
constexpr size_t chunk_pixels = 16;
constexpr uint32_t no_slot = UINT32_MAX;

// The arrays of a bin are read and written in whole steps of this many elements.
constexpr size_t bin_padding = 16;
// A bin is first looked at a block at a time, while that is in the L1 cache.
constexpr size_t block_pixels = 256;

constexpr double rough_error = 5e-4;

constexpr size_t most_record_words = 4;
constexpr uint16_t invalid_half = UINT16_MAX;

// A record has a value from each line: a float, which is NaN if invalid, or a 16-bit count.
struct RecordLayout {
  size_t words = 1;  // of 32 bits: 1, 2 or 4
  bool has_halves = false;
};

// Pixels of one bin in one row. `raw` is padded with NaN; the others with anything finite.
struct BinPixels {
  size_t count = 0;
  const float* raw = nullptr;  // NaN if invalid
  const float* weight = nullptr;
  const float* norm = nullptr;
  const float* dark = nullptr;      // null for none
  const float* variance = nullptr;  // null for Poisson's
  const float* frames = nullptr;    // in which a pixel is valid; null for a single frame
  const float* exposure = nullptr;  // of those frames, as a share of the row's
  float least_variance = 0;         // of Poisson's
};

// Sums over some pixels, with d = w (s - centre n) about a centre that the holder knows.
struct CentredSums {
  Moments moments;
  double squares = 0;  // d^2
  double cross = 0;    // w n d
};

// Sums about 0, and the range of s / n to within a few float32 steps. It is infinite
// if nobody has looked for it.
struct Look {
  CentredSums sums;
  float lowest = __builtin_inff();
  float highest = -__builtin_inff();
};

// A Look that is under way, with part of it in vectors.
struct alignas(64) OpenLook {
  double signal[8], variance[8], squares[8], cross[8];
  float lowest[16], highest[16];
  CentredSums sums;
};

// What is wanted of a Look, besides the signal, the range and the sums that do not depend on the
// values.
struct LookParts {
  bool variance;
  bool spread;
  bool no_floor = false;  // no raw value is below least_variance
};

// What the frames share of one block.
struct alignas(64) BlockTerms {
  static constexpr size_t size = block_pixels + bin_padding;

  double weight[size];
  double norm[size];            // w n
  double less_dark[size];       // -w dark, padded with zeros
  double weight_squares[size];  // likewise
  float inverse_norm[size];     // padded with NaN
  uint64_t mass;
};

// Values of s / n, both included.
struct Band {
  float low;
  float high;
};

// Pixels in the order of their bin, padded with NaN. Those whose value is NaN do not count.
struct Candidates {
  size_t count;
  float* values;
  uint64_t* masses;
  uint32_t* indices;     // in the bin; null if they are all of it
  uint64_t mass;         // of them all
  uint64_t mass_before;  // of the bin's pixels that rank lower
};

// A place in the order of a bin's pixels, which goes by value and then by index.
struct RankBound {
  float value;
  int32_t index;
};

struct Records;
struct TileWeights;

// For the one pass that azimuthal errors can make do with. Invalid pixels are read as 0.
struct SpreadTile {
  const float* norm;  // of the tile's pixels
  const float* dark;  // likewise, or null
  double* sums;       // [(bin * 3 + sum) * lanes + lane]: w s, (w s)^2 and (w s)(w n)
};

struct BinKernel {
  // For integer pixels. The second has one lane, and gives a frame the very same bits.
  void (*sum_spreads)(const TileWeights& weights, const Records& records, SpreadTile tile);
  void (*sum_spreads_alone)(const TileWeights& weights, const float* values, SpreadTile tile);

  // Whether an active pixel holds a count that would be taken for invalid_half.
  bool (*holds_invalid_half)(const uint16_t* halves, const uint64_t* active, size_t pixels);
  // Writes the records of `chunks` consecutive chunks of the lines to their slots.
  void (*write_chunks)(const void* const* lines, RecordLayout layout, const uint32_t* slots,
                       size_t chunks, uint32_t* image);
  // Comes between writing and gathering.
  void (*finish_image)();
  // out[line * spacing + i] = the value in record positions[i], padded with zeros. Returns the
  // highest position that it has read.
  uint32_t (*gather)(const uint32_t* image, RecordLayout layout, const uint32_t* positions,
                     size_t count, float* out, size_t spacing);

  // The sums that do not depend on the values, with every pixel valid.
  Moments (*sum_constants)(const BinPixels& block);
  // These two are for a block of a single frame, whose `raw` is padded with zeros. The second adds
  // it to `look`. If a pixel is invalid, it adds only the range and returns false.
  void (*prepare_block)(const BinPixels& block, LookParts parts, BlockTerms& terms);
  bool (*look_at_block)(const BinPixels& block, LookParts parts, const BlockTerms& terms,
                        const Moments& constants, OpenLook& look);
  // Returns what was found, and starts anew.
  Look (*end_look)(OpenLook& look);
  // Adds the pixels with low <= s / n < high, in float64.
  void (*add_between)(const BinPixels& pixels, double centre, double low, double high,
                      CentredSums& sums);
  bool (*are_whole)(const float* raw, size_t count);

  // See percentile.hpp for masses and values. The first two are for a block, as above, and the
  // second returns the mass of its valid pixels. Values are NaN where `raw` is.
  void (*make_masses)(const BinPixels& block, double scale, uint64_t* masses, BlockTerms& terms);
  uint64_t (*make_block_values)(const BinPixels& block, const uint64_t* masses,
                                const BlockTerms& terms, float* values);
  // To within rough_error of their size.
  void (*make_rough_values)(const BinPixels& pixels, float* values);
  // Lists the indices of the values in the band, in order, and returns how many they are.
  size_t (*find_band)(const float* values, size_t count, Band band, uint32_t* found);
  // Copies those in the band to the arrays of `within`, and sets its numbers.
  void (*narrow)(const Candidates& from, Band band, Candidates& within);
  // From a sample: the values between which `share` of the mass is reached, to within so many
  // standard deviations. With 0, or with few candidates, it is a single value.
  Band (*guess_band)(const Candidates& candidates, float share, float deviations);
  // Copies `raw`, with NaN for the pixels before `first` and from `end` on.
  void (*keep_ranks)(const BinPixels& pixels, const float* values, RankBound first, RankBound end,
                     float* raw);
};

}  // namespace ringsum::cpu
