// The percentile filter, as in engine/percentile.hpp, on a bin that has been gathered.

FUNCTION uint64_t rank_key(ARGUMENTS, Sample sample, uint32_t entry) {
  const uint32_t bits = as_uint(narrow(sample.signal) / narrow(sample.norm) + 0.0f);
  const uint32_t place = entry - PLAN_ARRAY(uint32_t, bin_first)[OWN_BIN];
  return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000U) << 32 | place;
}

FUNCTION float ranked_value(uint64_t key) {
  const uint32_t ordered = key >> 32;
  return as_float(ordered >> 31 ? ordered ^ 0x80000000U : ~ordered);
}

FUNCTION uint64_t rank_mass(ARGUMENTS, Sample sample) {
  const Real mass = times(sample.weight, sample.norm);
  const Real scale = PLAN_ARRAY(Real, mass_scales)[OWN_BIN];
  return 1 + (exceeds(mass, widen(0)) ? whole_part(times(mass, scale)) : 0);
}

// By halves, as 64-bit atomics may be lacking. The lower one has carried if it ends up below what
// was added: 0xfffffffe + 3 = 1, and 1 < 3.
FUNCTION void add_mass(LOCAL uint64_t* sum, uint64_t mass) {
  LOCAL uint32_t* const halves = (LOCAL uint32_t*)sum;
  const uint32_t low = (uint32_t)mass;
  const uint32_t carry = atomic_add(halves, low) + low < low;
  atomic_add(halves + 1, (uint32_t)(mass >> 32) + carry);
}

// Twice the mass at a percentile, in integers. An odd number stands for anything between two whole
// masses: 50 % of 4 gives 4, and both 41 % and 59 % of 5 give 5.
FUNCTION uint64_t doubled_mass(uint64_t total, uint32_t percentile) {
  const uint64_t rest = total % whole_mass * percentile;
  return 2 * (total / whole_mass * percentile + rest / whole_mass) + (rest % whole_mass != 0);
}

typedef struct {
  uint64_t key;
  uint64_t start;  // the mass of all pixels before it
  uint64_t end;
} RankedPixel;

typedef struct {
  uint64_t masses[256];
  uint64_t total;
  RankedPixel
      ends[4];  // the first and last pixel to touch each window of ReductionLayout::percentiles
} Selection;

// Adds up, by one byte of their keys, the masses of the pixels whose higher bytes are `prefix`'s.
FUNCTION void weigh_digits(ARGUMENTS, uint64_t prefix, int shift, LOCAL uint64_t* masses) {
  // The leading bytes are mostly alike, so runs of a digit are added up before they contend.
  uint32_t run_digit = 0;
  uint64_t run_mass = 0;
  FOR_EACH_ENTRY(entry) {
    Sample sample;
    if (!read_sample(PASSED, entry, &sample)) continue;
    const uint64_t key = rank_key(PASSED, sample, entry);
    if ((key ^ prefix) >> shift >> 8 != 0) continue;
    const uint32_t digit = key >> shift & 255;
    if (digit != run_digit && run_mass > 0) add_mass(masses + run_digit, run_mass);
    run_mass = (digit == run_digit ? run_mass : 0) + rank_mass(PASSED, sample);
    run_digit = digit;
  }
  if (run_mass > 0) add_mass(masses + run_digit, run_mass);
}

FUNCTION uint32_t percentile_at(ARGUMENTS, int end) {
  // A variable index would make the compiler copy the kernel's arguments to private memory.
  return end == 0   ? launch.reduction.percentiles[0]
         : end == 1 ? launch.reduction.percentiles[1]
         : end == 2 ? launch.reduction.percentiles[2]
                    : launch.reduction.percentiles[3];
}

// The unit of mass, counted from 0, that the pixel at a window's low (even) or high end holds.
FUNCTION uint64_t unit_at_end(ARGUMENTS, uint64_t total, int side) {
  const uint64_t doubled = doubled_mass(total, percentile_at(PASSED, side));
  return side % 2 == 0 ? (max(doubled, 1UL) - 1) / 2 : min(doubled / 2, total - 1);
}

// Decides one more byte of the key at one end. One thread does it.
FUNCTION void choose_digit(ARGUMENTS, LOCAL Selection* selection, int side, int shift) {
  LOCAL const uint64_t* const masses = selection->masses;
  for (int digit = 0; side == 0 && shift == 56 && digit < 256; ++digit) {
    selection->total += masses[digit];
  }
  const uint64_t unit = unit_at_end(PASSED, selection->total, side);
  uint64_t digit = 0;
  uint64_t start = selection->ends[side].start;
  while (digit < 255 && unit >= start + masses[digit]) start += masses[digit++];
  const RankedPixel chosen = {selection->ends[side].key | digit << shift, start,
                              start + masses[digit]};
  selection->ends[side] = chosen;
}

FUNCTION bool window_keeps(uint64_t low, uint64_t high, RankedPixel pixel) {
  return (low <= 2 * pixel.start && 2 * pixel.end <= high) ||
         (2 * pixel.start <= low && high <= 2 * pixel.end);
}

// Finds the first `count` ends, a byte of their keys at a time.
FUNCTION void find_ends(ARGUMENTS, LOCAL Selection* selection, int count) {
  if (local_index() == 0) {
    const RankedPixel none = {0, 0, 0};
    selection->total = 0;
    for (int side = 0; side < 4; ++side) selection->ends[side] = none;
  }
  GLOBAL const uint32_t* const bounds = PLAN_ARRAY(uint32_t, bin_first) + OWN_BIN;
  // A key's 4 bytes of value, and as many as its place needs: 2 in a bin of 300 entries.
  const int bytes = 4 + (39 - clz((bounds[1] - bounds[0]) | 1)) / 8;
  for (int step = 0; step < count * bytes; ++step) {
    const int side = step / bytes;
    const int byte = step % bytes;
    const int shift = 8 * (byte < 4 ? 7 - byte : bytes - 1 - byte);
    for (uint32_t digit = local_index(); digit < 256; digit += get_local_size(0)) {
      selection->masses[digit] = 0;
    }
    sync_group();
    // For a median, one pixel is usually both ends.
    const bool is_known =
        side == 1 && unit_at_end(PASSED, selection->total, 1) < selection->ends[0].end;
    if (!is_known) weigh_digits(PASSED, selection->ends[side].key, shift, selection->masses);
    sync_group();
    if (local_index() == 0 && is_known) selection->ends[1] = selection->ends[0];
    if (local_index() == 0 && !is_known) choose_digit(PASSED, selection, side, shift);
    sync_group();
  }
}

FUNCTION void strike_outside_window(ARGUMENTS, LOCAL const Selection* selection) {
  const uint64_t low = doubled_mass(selection->total, launch.reduction.percentiles[0]);
  const uint64_t high = doubled_mass(selection->total, launch.reduction.percentiles[1]);
  const RankedPixel first = selection->ends[0];
  const RankedPixel last = selection->ends[1];
  const bool keeps_first = window_keeps(low, high, first);
  const bool keeps_last = window_keeps(low, high, last);
  const bool keeps_both = !keeps_first && !keeps_last && first.end >= last.start;
  const uint64_t first_key = first.key + !(keeps_first || keeps_both);
  const uint64_t last_key = last.key - !(keeps_last || keeps_both);
  FOR_EACH_ENTRY(entry) {
    Sample sample;
    if (read_sample(PASSED, entry, &sample) &&
        rank_key(PASSED, sample, entry) - first_key > last_key - first_key) {
      WORK_ARRAY(float, gathered)[entry] = NAN;
    }
  }
}

// The sum of w n (x - low - mean), or of its square, with each value x clamped from low to high.
FUNCTION Real sum_clamped(ARGUMENTS, LOCAL const Selection* selection, Real mean, bool squares) {
  const float low = ranked_value(selection->ends[2].key);
  const float high = ranked_value(selection->ends[3].key);
  Real sum = widen(0);
  FOR_EACH_ENTRY(entry) {
    Sample sample;
    if (!read_sample(PASSED, entry, &sample)) continue;
    const float value = fmin(fmax(ranked_value(rank_key(PASSED, sample, entry)), low), high);
    const Real term =
        times(times(sample.weight, sample.norm), minus(minus(widen(value), widen(low)), mean));
    sum = plus(sum, squares ? squared(term) : term);
  }
  return sum;
}

// As reduce_bins, for percentiles. No barrier lies inside a branch: a sum that the statistics do
// not need is taken over zeros.
KERNEL filter_bins(ARGUMENTS) {
  SHARED Selection selection;
  SHARED Real scratch[totals_count * group_size];
  const ErrorLayout rules = launch.reduction.errors;
  const bool widens = rules.widens_errors && launch.reduction.has_errors;
  const bool clamps = widens && rules.reports_spread;
  find_ends(PASSED, &selection, clamps ? 4 : 2);

  Real all[totals_count];
  for (int k = 0; k < totals_count; ++k) all[k] = widen(0);
  if (widens) sum_within(PASSED, widen(0), widen(0), 0, all);
  sum_over_group(all, totals_count, scratch);
  Real clamped = clamps ? sum_clamped(PASSED, &selection, widen(0), false) : widen(0);
  sum_over_group(&clamped, 1, scratch);
  Real spread = widen(0);
  if (clamps) spread = sum_clamped(PASSED, &selection, over(clamped, all[of_norm]), true);

  strike_outside_window(PASSED, &selection);
  Real kept[totals_count];
  sum_within(PASSED, widen(0), widen(0), 0, kept);
  sum_over_group(kept, totals_count, scratch);
  if (rules.reports_spread && !widens) {
    spread = sum_spread(PASSED, over(kept[of_signal], kept[of_norm]));
  }
  sum_over_group(&spread, 1, scratch);
  store_bin(PASSED, kept,
            widens ? filtered_variance(rules, all, kept, spread)
                   : bin_variance(rules, kept, kept[of_variance], spread, false));
}
