// The end of a single pass: from the sums of `count` frames, which are then cleared, to their rows.

// Over a bin's valid pixels, as finish_single_pass has them.
typedef struct {
  Real signal;
  Real excess;
  Real weight_squares;  // times their variances, if those are supplied
  Real norm;
  Real pixels;
} ValidSums;

FUNCTION ValidSums take_sums(ARGUMENTS, uint32_t place, uint32_t bin) {
  const size_t at = (size_t)place * launch.plan.bins + bin;
  const BinTotals all = PLAN_ARRAY(BinTotals, constants)[bin];
  const BinTotals removed = WORK_ARRAY(BinTotals, removed)[at];
  const ValidSums sums = {
      minus(accumulated(WORK_ARRAY(Real, raw)[at]), minus(all.dark, accumulated(removed.dark))),
      launch.work.excess ? accumulated(WORK_ARRAY(Real, excess)[at]) : widen(0),
      minus(all.variance, accumulated(removed.variance)),
      minus(all.norm, accumulated(removed.norm)), minus(all.weights, accumulated(removed.weights))};

  const BinTotals none = {widen(0), widen(0), widen(0), widen(0)};
  WORK_ARRAY(Real, raw)[at] = widen(0);
  if (launch.work.excess) WORK_ARRAY(Real, excess)[at] = widen(0);
  if (!is_zero(removed.weights)) WORK_ARRAY(BinTotals, removed)[at] = none;
  return sums;
}

// Where each frame is a row. A thread for each frame and bin of the reduction.
KERNEL finish_rows(ARGUMENTS) {
  const uint32_t place = thread_index() / launch.reduction.bins;
  if (place >= launch.count) return;
  const uint32_t bin = launch.reduction.first_bin + thread_index() % launch.reduction.bins;
  const uint32_t row = launch.first_frame + place;
  const ValidSums sums = take_sums(PASSED, place, bin);
  Real variance = sums.weight_squares;
  if (launch.work.excess) {
    const Real floors = times(widen(launch.reduction.errors.least_pixel_variance), variance);
    variance = at_least_one_count(plus(sums.excess, floors), variance, sums.pixels);
  }
  store_result(PASSED, (size_t)row * launch.plan.bins + bin, sums.signal, variance,
               is_zero(sums.pixels) ? widen(0) : sums.norm,
               WORK_ARRAY(FrameTerms, frames)[row].exposure);
}

// Where rows are sums. A thread for each bin.
KERNEL add_frames(ARGUMENTS) {
  const uint32_t bin = thread_index();
  if (bin >= launch.plan.bins) return;
  for (uint32_t place = 0; place < launch.count; ++place) {
    const FrameTerms frame = WORK_ARRAY(FrameTerms, frames)[launch.first_frame + place];
    GLOBAL RowTotals* const row =
        WORK_ARRAY(RowTotals, row_totals) + frame.row * launch.plan.bins + bin;
    const RowTotals before = *row;
    const ValidSums sums = take_sums(PASSED, place, bin);
    const RowTotals after = {
        plus(before.signal, sums.signal),
        plus(before.variance, launch.work.excess ? sums.excess : sums.weight_squares),
        plus(before.norm, times(sums.norm, frame.exposure)), plus(before.pixels, sums.pixels)};
    if (!is_zero(sums.pixels)) *row = after;
  }
}

// The floor under a sum's Poisson variance comes from the pixels that any of its frames had. This
// books the others as a frame's invalid pixels are, in the row's place. A thread for each 32 pixels
// of `count` rows.
KERNEL remove_never_valid(ARGUMENTS) {
  const uint32_t row = thread_index() / bitmap_words(PASSED);
  if (row >= launch.count) return;
  const uint32_t word = thread_index() % bitmap_words(PASSED);
  GLOBAL uint32_t* const ever_valid = WORK_ARRAY(uint32_t, ever_valid) + thread_index();
  uint32_t left = PLAN_ARRAY(uint32_t, active)[word] & ~*ever_valid;
  *ever_valid = 0;
  for (; left != 0; left &= left - 1) {
    remove_pixel(PASSED, (size_t)row * launch.plan.bins, word * 32 + lowest_bit(left));
  }
}

// A thread for each bin of the reduction, in `count` rows.
KERNEL finish_sums(ARGUMENTS) {
  const uint32_t row = thread_index() / launch.reduction.bins;
  if (row >= launch.count) return;
  const uint32_t bin = launch.reduction.first_bin + thread_index() % launch.reduction.bins;
  const size_t at = (size_t)row * launch.plan.bins + bin;
  const RowTotals totals = WORK_ARRAY(RowTotals, row_totals)[at];
  const RowTotals none = {widen(0), widen(0), widen(0), widen(0)};
  WORK_ARRAY(RowTotals, row_totals)[at] = none;

  const ValidSums ever = take_sums(PASSED, row, bin);
  if (launch.work.moments) {
    Real moments[moments_count];
#pragma unroll
    for (int k = 0; k < moments_count; ++k) moments[k] = widen(0);
    moments[of_signal] = totals.signal;
    moments[of_norm] = totals.norm;
    moments[of_variance] = totals.variance;
    moments[of_weight_squares] = ever.weight_squares;
    if (!is_zero(totals.pixels)) moments[of_pixels] = ever.pixels;
    store_moments(PASSED, at, moments, totals.variance);
    return;
  }
  const Real variance = launch.work.excess
                            ? at_least_one_count(totals.variance, ever.weight_squares, ever.pixels)
                            : totals.variance;
  store_result(PASSED, at, totals.signal, variance, totals.norm, widen(1));
}
