// Adding pixels to a frame's sums: a tile at a time, or one by one where few need it.

enum { steps_in_flight = 3 };

FUNCTION void add_pixel(ARGUMENTS, size_t first_sum, uint32_t pixel, float value) {
  const uint32_t first = PLAN_ARRAY(uint32_t, pixel_first)[pixel];
  const uint32_t end = PLAN_ARRAY(uint32_t, pixel_first)[pixel + 1];
  const float least = launch.reduction.errors.least_pixel_variance;
  // Reading one ahead is safe, as another array follows.
  uint2 next = PLAN_ARRAY(uint2, pixel_weights)[first];
#pragma unroll 1
  for (uint32_t index = first; index < end; ++index) {
    const uint2 weight = next;
    next = PLAN_ARRAY(uint2, pixel_weights)[index + 1];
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
    if (launch.work.errors) {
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

// How a tile's values are read out of a transposed block.
typedef struct {
  LOCAL const uint8_t* block;
  bool is_plain;  // they are the unsigned half words, as they stand
  uint32_t shift;
  uint32_t bits;
  bool is_signed;
  bool is_float;
} TileView;

FUNCTION float read_value(TileView tile, uint32_t place) {
  const uint32_t low = *(LOCAL const uint16_t*)(tile.block + place);
  if (tile.is_plain) return (float)low;
  const uint32_t high = *(LOCAL const uint16_t*)(tile.block + place + upper_half_bytes);
  const uint32_t field = (low | high << 16) >> tile.shift;
  return to_value(to_pattern(field, tile.bits, tile.is_signed), tile.is_signed, tile.is_float);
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

// Turns the sums of `count` frames into the reduction's part of their rows, as finish_single_pass
// does, and clears them.
KERNEL finish_rows(ARGUMENTS) {
  const uint32_t row = thread_index() / launch.reduction.bins;
  if (row >= launch.count) return;
  const uint32_t bin = launch.reduction.first_bin + thread_index() % launch.reduction.bins;
  const uint32_t at = row * launch.plan.bins + bin;
  const BinTotals all = PLAN_ARRAY(BinTotals, constants)[bin];
  const BinTotals removed = WORK_ARRAY(BinTotals, removed)[at];
  const Real raw = accumulated(WORK_ARRAY(Real, raw)[at]);
  const Real excess = launch.work.excess ? accumulated(WORK_ARRAY(Real, excess)[at]) : widen(0);
  const Real pixels = minus(all.weights, accumulated(removed.weights));
  Real variance = minus(all.variance, accumulated(removed.variance));
  if (launch.work.excess) {
    const Real floors = times(widen(launch.reduction.errors.least_pixel_variance), variance);
    variance = at_least_one_count(plus(excess, floors), variance, pixels);
  }
  store_result(PASSED, at, minus(raw, minus(all.dark, accumulated(removed.dark))), variance,
               is_zero(pixels) ? widen(0) : minus(all.norm, accumulated(removed.norm)),
               WORK_ARRAY(Real, exposures)[row]);

  const BinTotals none = {widen(0), widen(0), widen(0), widen(0)};
  WORK_ARRAY(Real, raw)[at] = widen(0);
  if (launch.work.excess) WORK_ARRAY(Real, excess)[at] = widen(0);
  if (!is_zero(removed.weights)) WORK_ARRAY(BinTotals, removed)[at] = none;
}
