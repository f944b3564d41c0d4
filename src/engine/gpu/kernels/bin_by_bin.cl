// Azimuthal errors and sigma clipping. One pass gives each thread its part of the sums and its
// extreme values. As clipping narrows the window, only threads that may lose a pixel look again.

// The values of s / n that are kept.
typedef struct {
  Real low;
  Real high;
} Window;

// tail_below, tail_above or between_tails.
FUNCTION int tail_of(Sample sample, Window window) {
  const Real norm = magnitude(sample.norm);
  const Real signal =
      exceeds(widen(0), sample.norm) ? minus(widen(0), sample.signal) : sample.signal;
  if (exceeds(times(window.low, norm), signal)) return tail_below;
  return exceeds(signal, times(window.high, norm)) ? tail_above : between_tails;
}

// Whether values from extremes.x to extremes.y, each up to 4 units in the last place off, may lie
// outside.
FUNCTION bool may_leave(float2 extremes, Window window) {
  const float margin = 0x1p-20f;
  return extremes.x - margin * fabs(extremes.x) < narrow(window.low) ||
         extremes.y + margin * fabs(extremes.y) > narrow(window.high);
}

// Returns the extreme values, NaN if there are none. The first time, the window is not looked at.
FUNCTION float2 sum_window(ARGUMENTS, Bin bin, Window window, bool is_first, Part* part) {
  float2 extremes = {NAN, NAN};
  Sample one;
  if (is_first && first_entry(bin) < bin.end &&
      read_sample(PASSED, entry_at(PASSED, bin, first_entry(bin)), &one) &&
      isfinite(value_of(one))) {
    part->centre = widen(value_of(one));
  }
  bool is_settled = false;
#pragma unroll 1
  for (int attempt = 0; attempt < 2 && !is_settled; ++attempt) {
    begin_part(part, part->centre);
#pragma unroll 1
    for (uint32_t first = first_entry(bin); first < bin.end; first += entry_step()) {
      Entry loaded[IN_FLIGHT];
      load_entries(PASSED, bin, first, loaded);
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; ++k) {
        Sample sample;
        if (!read_sample(PASSED, loaded[k], &sample)) continue;
        if (!is_first && tail_of(sample, window) != between_tails) continue;
        add_sample(part, sample);
        const float value = quick_quotient(sample.narrow_signal, sample.narrow_norm);
        extremes.x = fmin(extremes.x, value);
        extremes.y = fmax(extremes.y, value);
      }
    }
    is_settled = settle_part(part);
  }
  return extremes;
}

// Of the samples in `kept`, those that `next` would lose.
FUNCTION void sum_tails(ARGUMENTS, Bin bin, Window kept, Window next, Real mean, Real* tails) {
#pragma unroll 1
  for (uint32_t first = first_entry(bin); first < bin.end; first += entry_step()) {
    Entry loaded[IN_FLIGHT];
    load_entries(PASSED, bin, first, loaded);
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      Sample sample;
      if (!read_sample(PASSED, loaded[k], &sample)) continue;
      if (tail_of(sample, kept) != between_tails) continue;
      const int tail = tail_of(sample, next);
      if (tail == between_tails) {
        tails[between_tails] = widen(1);
        continue;
      }
      const Real term =
          squared(times(sample.weight, minus(sample.signal, times(mean, sample.norm))));
      if (tail == tail_below) tails[tail_below] = plus(tails[tail_below], term);
      if (tail == tail_above) tails[tail_above] = plus(tails[tail_above], term);
    }
  }
}

FUNCTION Window window_about(Real mean, Real reach) {
  const Window window = {minus(mean, reach), plus(mean, reach)};
  return window;
}

BIN_KERNEL reduce_bins(ARGUMENTS) {
  SHARED Real scratch[totals_count * group_size];
  const ErrorLayout rules = launch.reduction.errors;
  const Bin bin = own_bin(PASSED);
  Window window = {widen(-INFINITY), widen(INFINITY)};
  Part part;
  part.centre = widen(0);
  float2 extremes = {NAN, NAN};
  Real sums[totals_count];
  Real spread = widen(0);
  Real pixels_before = widen(0);
  bool are_counts = false;
  bool is_last = false;
#pragma unroll 1
  for (uint32_t pass = 0; !is_last; ++pass) {
    if (pass == 0 || may_leave(extremes, window)) {
      extremes = sum_window(PASSED, bin, window, pass == 0, &part);
    }
    sum_over_group(part.sums, sums, totals_count, scratch);
    if (pass == 0) are_counts = is_zero(sums[of_fractions]);
    is_last = pass == rules.clip_iterations || is_zero(sums[of_norm]) ||
              is_zero(minus(sums[of_pixels], pixels_before));
    pixels_before = sums[of_pixels];
    const Real mean = over(sums[of_signal], sums[of_norm]);

    // Clipping needs either the spread, for its reach, or the tails beyond that.
    const bool by_tails = !is_last && rules.weighs_tails;
    Real second[tails_count] = {widen(0), widen(0), widen(0)};
    if (by_tails) {
      const Window next = window_about(mean, clip_reach(rules, sums, widen(0), are_counts));
      if (may_leave(extremes, next)) {
        sum_tails(PASSED, bin, window, next, mean, second);
      } else {
        second[between_tails] = part.sums[of_pixels];
      }
    } else {
      second[0] = spread_about(&part, mean);
    }
    sum_over_group(second, second, tails_count, scratch);
    spread = second[0];
    if (!is_last) {
      const Window next = window_about(mean, clip_reach(rules, sums, spread, are_counts));
      const uint32_t rejected =
          by_tails ? rejected_tails(second) : 1 << tail_below | 1 << tail_above;
      if (rejected >> tail_below & 1 && exceeds(next.low, window.low)) window.low = next.low;
      if (rejected >> tail_above & 1 && exceeds(window.high, next.high)) window.high = next.high;
    }
  }
  store_bin(PASSED, bin, sums, bin_variance(rules, sums, sums[of_variance], spread, are_counts));
}
