// Statistics that need a bin's pixels more than once, as in engine/bin_result.hpp and
// engine/percentile.hpp. A group gathers its bin from the image into a contiguous array, and makes
// the later passes over that, striking pixels out with NaN. A thread always takes the same entries,
// so its passes need no barrier between them.

#define FOR_EACH_ENTRY(entry)                                                        \
  for (uint32_t entry = PLAN_ARRAY(uint32_t, bin_first)[get_group_id(0)] + member(), \
                end = PLAN_ARRAY(uint32_t, bin_first)[get_group_id(0) + 1];          \
       entry < end; entry += get_local_size(0))

enum { of_signal, of_norm, of_weight, of_variance, of_norm_squares, of_rejected, totals_count };

// Every thread gets the group's totals. The order of addition is fixed.
FUNCTION void sum_over_group(Real* values, int count, LOCAL Real* scratch) {
  sync_group();
  for (int k = 0; k < count; ++k) scratch[k * group_size + member()] = values[k];
  for (uint32_t apart = get_local_size(0) / 2; apart > 0; apart /= 2) {
    sync_group();
    if (member() < apart) {
      for (int k = 0; k < count; ++k) {
        LOCAL Real* const own = scratch + k * group_size + member();
        own[0] = plus(own[0], own[apart]);
      }
    }
  }
  sync_group();
  for (int k = 0; k < count; ++k) values[k] = scratch[k * group_size];
}

typedef struct {
  Real weight;
  Real signal;
  Real norm;
  Real variance;
} Sample;

// False if the entry is invalid or struck out.
FUNCTION bool read_sample(ARGUMENTS, uint32_t entry, Sample* sample) {
  const float raw = WORK_ARRAY(float, gathered)[entry];
  sample->weight = widen(PLAN_ARRAY(float, entry_weight)[entry]);
  sample->signal = widen(raw);
  sample->norm = widen(PLAN_ARRAY(float, entry_norm)[entry]);
  sample->variance = widen(fmax(raw, 1.0f));
  if (launch.work.shares || launch.plan.dark || launch.plan.variance) {
    const uint32_t pixel = PLAN_ARRAY(uint32_t, entry_pixel)[entry];
    float2 share = {1, 1};  // as in Share
    if (launch.work.shares) share = WORK_ARRAY(float2, shares)[pixel];
    if (launch.plan.dark) {
      sample->signal = minus(sample->signal, product(share.x, PLAN_ARRAY(float, dark)[pixel]));
    }
    if (launch.plan.variance) {
      sample->variance = product(share.x, PLAN_ARRAY(float, variance)[pixel]);
    }
    sample->norm = times(sample->norm, widen(share.y));
  }
  return !isnan(raw);
}

FUNCTION Real deviation(Sample sample, Real mean) {
  return minus(sample.signal, times(mean, sample.norm));
}

FUNCTION uint64_t rank_key(ARGUMENTS, Sample sample, uint32_t entry) {
  const uint32_t bits = as_uint(narrow(sample.signal) / narrow(sample.norm) + 0.0f);
  const uint32_t place = entry - PLAN_ARRAY(uint32_t, bin_first)[get_group_id(0)];
  return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000U) << 32 | place;
}

FUNCTION uint64_t rank_mass(ARGUMENTS, Sample sample) {
  const Real mass = times(sample.weight, sample.norm);
  const Real scale = PLAN_ARRAY(Real, mass_scales)[get_group_id(0)];
  return 1 + (exceeds(mass, widen(0)) ? whole_part(times(mass, scale)) : 0);
}

// By halves, as 64-bit atomics may be lacking.
FUNCTION void add_mass(LOCAL uint64_t* sum, uint64_t mass) {
  LOCAL uint32_t* const halves = (LOCAL uint32_t*)sum;
  const uint32_t low = (uint32_t)mass;
  const uint32_t carry = atomic_add(halves, low) + low < low;
  atomic_add(halves + 1, (uint32_t)(mass >> 32) + carry);
}

// Twice the mass at a percentile. Odd numbers stand for everything between two whole masses.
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
  RankedPixel ends[2];  // the first and last pixel to touch the window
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

// The unit of mass, counted from 0, that the pixel at the window's low (0) or high (1) end holds.
FUNCTION uint64_t unit_at_end(ARGUMENTS, uint64_t total, int side) {
  if (side == 0) return (max(doubled_mass(total, launch.plan.percentile_low), 1UL) - 1) / 2;
  return min(doubled_mass(total, launch.plan.percentile_high) / 2, total - 1);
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

// Finds the window's two ends a byte of their keys at a time, and strikes out what lies beyond.
KERNEL filter_bins(ARGUMENTS) {
  SHARED Selection selection;
  if (member() == 0) {
    const RankedPixel none = {0, 0, 0};
    selection.total = 0;
    selection.ends[0] = selection.ends[1] = none;
  }
  GLOBAL const uint32_t* const bounds = PLAN_ARRAY(uint32_t, bin_first) + get_group_id(0);
  // Bytes that no place in the bin has are left out.
  const int bytes = 4 + (39 - clz((bounds[1] - bounds[0]) | 1)) / 8;
  for (int step = 0; step < 2 * bytes; ++step) {
    const int side = step / bytes;
    const int byte = step % bytes;
    const int shift = 8 * (byte < 4 ? 7 - byte : bytes - 1 - byte);
    for (uint32_t digit = member(); digit < 256; digit += get_local_size(0)) {
      selection.masses[digit] = 0;
    }
    sync_group();
    // For a median, one pixel is usually both ends.
    const bool is_known =
        side == 1 && unit_at_end(PASSED, selection.total, 1) < selection.ends[0].end;
    if (!is_known) weigh_digits(PASSED, selection.ends[side].key, shift, selection.masses);
    sync_group();
    if (member() == 0 && is_known) selection.ends[1] = selection.ends[0];
    if (member() == 0 && !is_known) choose_digit(PASSED, &selection, side, shift);
    sync_group();
  }

  const uint64_t low = doubled_mass(selection.total, launch.plan.percentile_low);
  const uint64_t high = doubled_mass(selection.total, launch.plan.percentile_high);
  const RankedPixel first = selection.ends[0];
  const RankedPixel last = selection.ends[1];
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

// A thread for each of `count` entries.
KERNEL gather_bins(ARGUMENTS) {
  const uint32_t entry = thread_index();
  if (entry >= launch.count) return;
  WORK_ARRAY(float, gathered)[entry] = image[PLAN_ARRAY(uint32_t, entry_pixel)[entry]];
}

// Strikes out the samples that lie more than `reach` from `mean`, and sums the rest.
FUNCTION void sum_within(ARGUMENTS, Real mean, Real reach, bool clips, Real* sums) {
  for (int k = 0; k < totals_count; ++k) sums[k] = widen(0);
  FOR_EACH_ENTRY(entry) {
    Sample sample;
    if (!read_sample(PASSED, entry, &sample)) continue;
    if (clips &&
        exceeds(magnitude(deviation(sample, mean)), times(reach, magnitude(sample.norm)))) {
      WORK_ARRAY(float, gathered)[entry] = NAN;
      sums[of_rejected] = widen(1);
      continue;
    }
    const Real norm = times(sample.weight, sample.norm);
    sums[of_signal] = plus(sums[of_signal], times(sample.weight, sample.signal));
    sums[of_norm] = plus(sums[of_norm], norm);
    sums[of_weight] = plus(sums[of_weight], sample.weight);
    sums[of_variance] = plus(sums[of_variance], times(squared(sample.weight), sample.variance));
    sums[of_norm_squares] = plus(sums[of_norm_squares], squared(norm));
  }
}

FUNCTION Real sum_spread(ARGUMENTS, Real mean) {
  Real sum = widen(0);
  FOR_EACH_ENTRY(entry) {
    Sample sample;
    if (!read_sample(PASSED, entry, &sample)) continue;
    sum = plus(sum, squared(times(sample.weight, deviation(sample, mean))));
  }
  return sum;
}

FUNCTION Real clip_reach(Real threshold, const Real* sums, Real variance, Real mean) {
  const Real root_two_pi = plus(widen(2.50662827f), widen(-2.86602297e-10f));
  const Real count = larger(sums[of_weight], widen(3));
  const Real chauvenet = root(times(widen(2), logarithm(over(count, root_two_pi))));
  return plus(times(larger(threshold, chauvenet), root(over(variance, sums[of_norm_squares]))),
              times(widen(1e-12f), magnitude(mean)));
}

// Row `first`, from the gathered pixels.
KERNEL reduce_bins(ARGUMENTS) {
  SHARED Real scratch[totals_count * group_size];
  Real sums[totals_count];
  Real mean = widen(0);
  Real reach = widen(0);
  Real variance = widen(0);
  bool is_last = false;
  for (uint32_t pass = 0; !is_last; ++pass) {
    sum_within(PASSED, mean, reach, pass > 0, sums);
    sum_over_group(sums, totals_count, scratch);
    is_last = pass == launch.plan.clip_iterations || is_zero(sums[of_norm]) ||
              (pass > 0 && is_zero(sums[of_rejected]));
    mean = over(sums[of_signal], sums[of_norm]);
    const bool by_spread = is_last ? launch.plan.reports_spread : launch.plan.clips_by_spread;
    Real spread = by_spread ? sum_spread(PASSED, mean) : widen(0);
    sum_over_group(&spread, 1, scratch);
    variance = by_spread ? spread : sums[of_variance];
    if (!is_last) reach = clip_reach(launch.plan.clip_threshold, sums, variance, mean);
  }
  if (member() == 0) {
    store_result(PASSED, (size_t)launch.first * launch.plan.bins + get_group_id(0), sums[of_signal],
                 variance, sums[of_norm], launch.exposure);
  }
}
