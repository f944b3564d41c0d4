// Adding pixels to a frame's sums: a tile at a time, or one by one where few need it.

enum { steps_in_flight = 3 };

// A pixel's weights, of which the first has been read. That is safe even if there is none, as
// another array follows.
typedef struct {
  uint32_t first;
  uint32_t end;
  uint2 next;
} PixelWeights;

FUNCTION PixelWeights weights_of(ARGUMENTS, uint32_t pixel) {
  const uint32_t first = PLAN_ARRAY(uint32_t, pixel_first)[pixel];
  const PixelWeights weights = {first, PLAN_ARRAY(uint32_t, pixel_first)[pixel + 1],
                                PLAN_ARRAY(uint2, pixel_weights)[first]};
  return weights;
}

FUNCTION void add_pixel(ARGUMENTS, size_t first_sum, PixelWeights weights, float value) {
  const float least = launch.reduction.errors.least_pixel_variance;
#pragma unroll 1
  for (uint32_t index = weights.first; index < weights.end; ++index) {
    const uint2 weight = weights.next;
    if (index + 1 < weights.end) weights.next = PLAN_ARRAY(uint2, pixel_weights)[index + 1];
    const float share = as_float(weight.y);
    accumulate(WORK_ARRAY(Real, raw) + first_sum + weight.x, product(share, value));
    if (launch.work.excess && value > least) {
      accumulate(WORK_ARRAY(Real, excess) + first_sum + weight.x,
                 times(product(share, share), widen(value - least)));
    }
  }
}

FUNCTION void remove_pixel(ARGUMENTS, size_t first_sum, uint32_t pixel) {
  const float norm = PLAN_ARRAY(float, norm)[pixel];
  const float dark = launch.plan.dark ? PLAN_ARRAY(float, dark)[pixel] : 0;
  const float variance = launch.plan.variance ? PLAN_ARRAY(float, variance)[pixel] : 1;
  const uint32_t end = PLAN_ARRAY(uint32_t, pixel_first)[pixel + 1];
#pragma unroll 1
  for (uint32_t index = PLAN_ARRAY(uint32_t, pixel_first)[pixel]; index < end; ++index) {
    const uint2 weight = PLAN_ARRAY(uint2, pixel_weights)[index];
    const float share = as_float(weight.y);
    GLOBAL BinTotals* const removed = WORK_ARRAY(BinTotals, removed) + first_sum + weight.x;
    accumulate(&removed->norm, product(share, norm));
    accumulate(&removed->weights, widen(1));
    if (launch.plan.dark) accumulate(&removed->dark, product(share, dark));
    if (launch.plan.has_errors) {
      accumulate(&removed->variance, times(product(share, share), widen(variance)));
    }
  }
}

// Counts the pixels `first` + i, for each bit i of `overloaded`, and lists them while they are few.
FUNCTION void note_overloads(ARGUMENTS, uint32_t frame, uint32_t first, uint32_t overloaded) {
  GLOBAL FrameCounts* const counts = WORK_ARRAY(FrameCounts, counts);
  const uint32_t count = popcount(overloaded);
  if (count == 0 || atomic_add(&counts[frame].overloads, count) >= most_overloads_of_frame) return;
#pragma unroll 1
  for (uint32_t place = atomic_add(&counts->listed, count);
       overloaded != 0 && place < most_overloads; overloaded &= overloaded - 1, ++place) {
    const Overload found = {frame, first + lowest_bit(overloaded)};
    WORK_ARRAY(Overload, overloaded)[place] = found;
  }
}

FUNCTION uint32_t bitmap_words(ARGUMENTS) { return (launch.plan.pixels + 31) / 32; }

// What the Poisson errors of a sum need to know of 32 pixels. Both masks hold only active ones.
FUNCTION void note_valid(ARGUMENTS, uint32_t frame, uint32_t word, uint32_t valid,
                         uint32_t negative) {
  const size_t first = WORK_ARRAY(FrameTerms, frames)[frame].row * bitmap_words(PASSED);
  if (valid != 0) atomic_or(WORK_ARRAY(uint32_t, ever_valid) + first + word, valid);
  if (negative != 0) WORK_ARRAY(FrameCounts, counts)[frame].has_negative = 1;
}

// How a tile's values are read out of a transposed block.
typedef struct {
  LOCAL const uint8_t* block;
  bool is_plain;  // they are the unsigned half words, as they stand
  uint32_t shift;
  uint32_t bits;
  bool is_signed;
  bool is_float;
} TileView;

FUNCTION uint32_t read_pattern(TileView tile, uint32_t place) {
  const uint32_t low = *(LOCAL const uint16_t*)(tile.block + place);
  if (tile.is_plain) return low;
  const uint32_t high = *(LOCAL const uint16_t*)(tile.block + place + upper_half_bytes);
  return to_pattern((low | high << 16) >> tile.shift, tile.bits, tile.is_signed);
}

FUNCTION float read_value(TileView tile, uint32_t place) {
  const uint32_t pattern = read_pattern(tile, place);
  return tile.is_plain ? (float)pattern : to_value(pattern, tile.is_signed, tile.is_float);
}

// `has_large` says whether any value that matters needs more than 16 bits. Ends with a barrier.
FUNCTION TileView first_tile(Planes block, bool is_float, bool has_large) {
  const bool is_plain =
      block.bits == 32 ? !has_large && !is_float : block.bits == 16 && !block.is_signed;
  transpose_block(block, block.bits < 32 || !is_plain);
  sync_team();
  const TileView view = {
      (LOCAL const uint8_t*)block.words, is_plain, 0, block.bits, block.is_signed, is_float};
  return view;
}

FUNCTION void next_tile(TileView* view) {
  view->shift += view->bits;
  if (view->is_plain) view->block += upper_half_bytes;
}

typedef struct {
  float4 weights;
  uint2 places;
  uint32_t bin;
} Quad;

typedef struct {
  float raw;
  Real wide_raw;  // in place of `raw`, where the dark will cancel most of the sum
  float excess;
  float floor;  // that the excess is over
} RunSums;

FUNCTION void add_term(RunSums* run, float weight, float value, bool is_wide, bool with_excess) {
  if (is_wide) {
    run->wide_raw = plus(run->wide_raw, product(weight, value));
  } else {
    run->raw = fma(weight, value, run->raw);
  }
  if (with_excess) run->excess = fma(weight * weight, fmax(value - run->floor, 0.0f), run->excess);
}

// At most 16 terms meet in float32; from there on sums are Real.
FUNCTION void add_tile_as(ARGUMENTS, size_t first_sum, uint32_t tile, TileView view, bool is_wide,
                          bool with_excess) {
  GLOBAL Real* const raw = WORK_ARRAY(Real, raw) + first_sum;
  GLOBAL Real* const excess = WORK_ARRAY(Real, excess) + first_sum;
  const uint32_t first = PLAN_ARRAY(uint32_t, tile_first)[tile];
  GLOBAL const TeamQuads* step = PLAN_ARRAY(TeamQuads, team_quads) + first;
  RunSums run = {0, widen(0), 0, launch.reduction.errors.least_pixel_variance};
#pragma unroll 1
  for (int32_t left = PLAN_ARRAY(uint32_t, tile_first)[tile + 1] - first; left > 0;
       left -= steps_in_flight, step += steps_in_flight) {
    // Global memory is slow to answer, so several steps' weights are loaded before any is used.
    Quad quads[steps_in_flight];
#pragma unroll
    for (int index = 0; index < steps_in_flight; ++index) {
      if (index >= left) continue;
      quads[index].weights = ((GLOBAL const float4*)step[index].weights)[local_index()];
      quads[index].places = ((GLOBAL const uint2*)step[index].places)[local_index()];
      quads[index].bin = step[index].bins[local_index()];
    }
#pragma unroll
    for (int index = 0; index < steps_in_flight; ++index) {
      if (index >= left) break;
      const float4 weights = quads[index].weights;
      const uint2 places = quads[index].places;
      add_term(&run, weights.x, read_value(view, places.x & 0xffff), is_wide, with_excess);
      add_term(&run, weights.y, read_value(view, places.x >> 16), is_wide, with_excess);
      add_term(&run, weights.z, read_value(view, places.y & 0xffff), is_wide, with_excess);
      add_term(&run, weights.w, read_value(view, places.y >> 16), is_wide, with_excess);
      const uint32_t bin = quads[index].bin;
      if (bin == no_bin) continue;
      accumulate(raw + bin, is_wide ? run.wide_raw : widen(run.raw));
      if (with_excess) accumulate(excess + bin, widen(run.excess));
      run.raw = run.excess = 0;
      run.wide_raw = widen(0);
    }
  }
}

// The whole team adds one tile, in which invalid pixels are 0. The usual cases get their own code.
FUNCTION void add_tile(ARGUMENTS, size_t first_sum, uint32_t tile, TileView view) {
  const bool with_excess = launch.work.excess != 0;
  if (launch.plan.has_pedestal) {
    add_tile_as(PASSED, first_sum, tile, view, true, with_excess);
  } else if (!view.is_plain) {
    add_tile_as(PASSED, first_sum, tile, view, false, with_excess);
  } else if (with_excess) {
    add_tile_as(PASSED, first_sum, tile, view, false, true);
  } else {
    add_tile_as(PASSED, first_sum, tile, view, false, false);
  }
}
