// What the host hands to the kernels, in the C that C++, CUDA and OpenCL share.
//
// OpenCL cannot pass pointers in a struct, so arrays are byte offsets into a few buffers; 0 means
// that the array is absent. The includer defines the fixed-width integers, and Real, which takes 8
// bytes: a float64, or two float32 on a device without it.
#ifndef RINGSUM_GPU_LAYOUT_H
#define RINGSUM_GPU_LAYOUT_H

enum {
  team_size = 32,  // threads that work on one block; the hardware's own width does not matter
  group_size = 128,
  default_block_bytes = 8192,
  tile_pixels = default_block_bytes / 4,
  chunk_padding = 64,  // kernels may read this far past the end of a chunk
  most_intervals = 16,
  most_overloads_of_frame = 4096,  // that are listed
  most_overloads = 1 << 18,        // of all the frames of a batch
  no_bin = 0x7fffffff,
  whole_mass = 1000000000,  // the unit of percentiles
  moments_count = 8,        // the members of Moments
  block_floats = default_block_bytes / 4,
  most_block_bytes = default_block_bytes + 64,  // compressed, with its length
  chunk_header_bytes = 12,
};

// One step of a team through a tile: four weights of one bin for each thread. A thread adds up its
// quads in float32 until one names their bin.
typedef struct {
  float weights[team_size][4];
  uint16_t places[team_size][4];  // in bytes, in a transposed block
  uint32_t bins[team_size];       // or no_bin
} TeamQuads;

// A transposed block is 16 lines of 128 words. A tile's pixel p is the half word p / 16 % 2 in line
// p % 16, column p / 32, together with the half word 64 columns on. Those 32 bits hold that pixel
// of each tile in the block: of one, two or four. A column is stored at column ^ 2 line, which
// spreads neighbouring pixels over the memory banks. Pixel 53 = 32 + 16 + 5 is the upper half word
// of line 5, column 1, which is word 5 x 128 + (1 ^ 10) = 651.
enum { line_words = 128, upper_half_bytes = 4 * line_words / 2 };
#define TRANSPOSED_WORD(line, column) ((line)*line_words + ((column) ^ 2 * (line)))
#define TRANSPOSED_PLACE(p) (TRANSPOSED_WORD((p) % 16, (p) / 32) * 4 + (p) / 16 % 2 * 2)

// As BinConstants.
typedef struct {
  Real norm;
  Real dark;
  Real variance;
  Real weights;
} BinTotals;

// A row's frames so far, added up.
typedef struct {
  Real signal;
  Real variance;
  Real norm;  // with the exposures
  Real pixels;
} RowTotals;

// As ErrorRules.
typedef struct {
  Real clip_threshold;
  Real clamped_variance;
  Real inflation;
  uint32_t like_pyfai;
  uint32_t is_poisson;
  uint32_t reports_spread;
  uint32_t clips_by_spread;
  uint32_t weighs_tails;
  uint32_t widens_errors;
  float least_pixel_variance;
  uint32_t clip_iterations;  // 0 without sigma clipping
} ErrorLayout;

// The bins that a launch finishes, and their statistics.
typedef struct {
  ErrorLayout errors;
  // Of whole_mass: the ends of the window, and then those of ErrorRules::spread_window.
  uint32_t percentiles[4];
  uint32_t first_bin;
  uint32_t bins;
  uint32_t has_errors;
  float empty;
} ReductionLayout;

// In the `plan` buffer.
typedef struct {
  uint64_t active;  // a bit for each pixel
  uint64_t norm;
  uint64_t dark;
  uint64_t variance;
  uint64_t constants;  // BinTotals

  // For a single pass: the weights by pixel, and by tile.
  uint64_t pixel_first;
  uint64_t pixel_weights;
  uint64_t tile_first;
  uint64_t team_quads;

  // Otherwise: by bin, as in BinWeights.
  uint64_t bin_first;
  uint64_t entry_pixel;
  uint64_t entry_weight;
  uint64_t entry_norm;
  uint64_t mass_scales;

  uint32_t has_pedestal;
  uint32_t pixels;
  uint32_t bins;
  uint32_t has_errors;
} PlanLayout;

// In the `work` buffer.
typedef struct {
  // These are 0 between batches. A frame's sums are [(frame - Launch::first_frame) * bins + bin].
  uint64_t raw;
  uint64_t excess;
  uint64_t removed;     // BinTotals
  uint64_t row_totals;  // [row * bins + bin], where a single pass adds frames
  uint64_t ever_valid;  // then, with Poisson errors: for each row, a bit for each pixel
  uint64_t pixel_sums;  // where frames are added as images

  uint64_t frames;  // FrameTerms
  uint64_t counts;
  uint64_t overloaded;  // Overload
  uint64_t intensity;
  uint64_t errors;
  uint64_t moments;  // in place of those two: each bin's Moments, and then its variance

  uint64_t variances;  // the row's own, for each pixel
  uint64_t shares;
} WorkLayout;

// The chunks that one reduction's values become, one for each row. The compressor's own buffer
// takes the place of `index`.
typedef struct {
  uint64_t values;       // in `work`
  uint64_t block_sizes;  // [row * blocks + block], with their lengths
  uint64_t blocks;       // likewise, most_block_bytes apart
  uint64_t chunks;
  uint64_t chunk_bytes;  // from one to the next
} ChunkLayout;

// One frame in the `upload` buffer. The `index` buffer holds the jobs, their block tables and the
// sequences of every block.
typedef struct {
  uint32_t bytes;         // where it starts
  uint32_t block_table;   // entry that locates the first block's length; one more ends the last
  uint32_t blocks;        // compressed ones
  uint32_t block_pixels;  // 0 for raw pixels
  uint32_t frame;         // within the batch
  uint32_t is_default;    // its blocks are, so that a team expands each in local memory
  uint32_t is_sparse;     // and so short that add_sparse_blocks should try them

  uint32_t pixel_bits;
  uint32_t is_signed;
  uint32_t is_float;
  // As in Validity.
  int32_t plain_bits;
  uint32_t intervals;
  uint32_t overloads;
  uint32_t invalid_low[most_intervals];
  uint32_t invalid_high[most_intervals];
} FrameJob;

typedef struct {
  Real exposure;
  uint64_t row;
} FrameTerms;

typedef struct {
  uint32_t invalid_pixels;
  uint32_t damage;  // 0, or the complement of the first damaged block's number
  uint32_t overloads;
  uint32_t has_negative;  // found only with `ever_valid`
  uint32_t listed;        // kept in frame 0's, for all frames: places claimed in `overloaded`
} FrameCounts;

typedef struct {
  uint32_t frame;
  uint32_t pixel;
} Overload;

// The frames in which a pixel is valid, added up.
typedef struct {
  Real raw;
  Real exposure;
  Real frames;
} PixelSum;

// The last argument of every kernel.
typedef struct {
  PlanLayout plan;
  ReductionLayout reduction;
  WorkLayout work;
  ChunkLayout chunk;
  uint64_t block_tables;  // in `index`
  uint64_t sequences;     // likewise
  uint64_t image_floats;  // in `image`, from one job's to the next
  uint64_t planes;        // in `image`, after them all
  Real exposure;          // of a row that is the sum of images
  uint32_t first;         // job; or that row
  uint32_t count;
  uint32_t blocks;       // the most that any of those jobs has
  uint32_t first_frame;  // of those that have sums
  uint32_t has_sparse;   // add_sparse_blocks goes first
  uint32_t unused;
} Launch;

#endif
