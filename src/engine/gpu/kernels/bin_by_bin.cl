// Statistics that need a bin's pixels more than once. A group gathers its bin from the image into a
// contiguous array, and makes the later passes over that, striking pixels out with NaN. A thread
// always takes the same entries, so its passes need no barrier between them.

#define OWN_BIN (launch.reduction.first_bin + get_group_id(0))
#define FOR_EACH_ENTRY(entry)                                                     \
  for (uint32_t entry = PLAN_ARRAY(uint32_t, bin_first)[OWN_BIN] + local_index(), \
                end = PLAN_ARRAY(uint32_t, bin_first)[OWN_BIN + 1];               \
       entry < end; entry += get_local_size(0))

// Every thread gets the group's totals. The order of addition is fixed.
FUNCTION void sum_over_group(Real* values, int count, LOCAL Real* scratch) {
  sync_group();
  for (int k = 0; k < count; ++k) scratch[k * group_size + local_index()] = values[k];
  for (uint32_t apart = get_local_size(0) / 2; apart > 0; apart /= 2) {
    sync_group();
    if (local_index() < apart) {
      for (int k = 0; k < count; ++k) {
        LOCAL Real* const own = scratch + k * group_size + local_index();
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
  bool is_count;
} Sample;

// False if the entry is invalid or struck out.
FUNCTION bool read_sample(ARGUMENTS, uint32_t entry, Sample* sample) {
  const float raw = WORK_ARRAY(float, gathered)[entry];
  sample->weight = widen(PLAN_ARRAY(float, entry_weight)[entry]);
  sample->signal = widen(raw);
  sample->norm = widen(PLAN_ARRAY(float, entry_norm)[entry]);
  sample->variance = widen(fmax(raw, launch.reduction.errors.least_pixel_variance));
  sample->is_count = raw == floor(raw);
  const bool is_supplied = launch.work.variances || launch.plan.variance;
  if (launch.work.shares || launch.plan.dark || is_supplied) {
    const uint32_t pixel = PLAN_ARRAY(uint32_t, entry_pixel)[entry];
    float2 share = {1, 1};  // as in Share
    if (launch.work.shares) share = WORK_ARRAY(float2, shares)[pixel];
    if (launch.plan.dark) {
      sample->signal = minus(sample->signal, product(share.x, PLAN_ARRAY(float, dark)[pixel]));
    }
    if (is_supplied) {
      GLOBAL const float* const variances =
          launch.work.variances ? WORK_ARRAY(float, variances) : PLAN_ARRAY(float, variance);
      sample->variance = product(share.x, variances[pixel]);
    }
    sample->norm = times(sample->norm, widen(share.y));
  }
  return !isnan(raw);
}

FUNCTION Real deviation(Sample sample, Real mean) {
  return minus(sample.signal, times(mean, sample.norm));
}

// A thread for each of `count` entries.
KERNEL gather_bins(ARGUMENTS) {
  const uint32_t entry = thread_index();
  if (entry >= launch.count) return;
  const uint32_t pixel = PLAN_ARRAY(uint32_t, entry_pixel)[entry];
  const bool has_variance = !launch.work.variances || WORK_ARRAY(float, variances)[pixel] >= 0;
  WORK_ARRAY(float, gathered)[entry] = has_variance ? image[pixel] : NAN;
}

// tail_below, tail_above or between_tails.
FUNCTION int tail_of(Sample sample, Real mean, Real reach) {
  const Real off = deviation(sample, mean);
  if (!exceeds(magnitude(off), times(reach, magnitude(sample.norm)))) return between_tails;
  return exceeds(off, widen(0)) == exceeds(sample.norm, widen(0)) ? tail_above : tail_below;
}

// Strikes out the samples in the tails that have a bit in `rejected`, and sums the rest.
FUNCTION void sum_within(ARGUMENTS, Real mean, Real reach, uint32_t rejected, Real* sums) {
  for (int k = 0; k < totals_count; ++k) sums[k] = widen(0);
  FOR_EACH_ENTRY(entry) {
    Sample sample;
    if (!read_sample(PASSED, entry, &sample)) continue;
    if (rejected && (rejected >> tail_of(sample, mean, reach) & 1)) {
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
    sums[of_norm_cubes] = plus(sums[of_norm_cubes], times(squared(norm), norm));
    sums[of_weight_squares] = plus(sums[of_weight_squares], squared(sample.weight));
    sums[of_pixels] = plus(sums[of_pixels], widen(1));
    if (!sample.is_count) sums[of_fractions] = widen(1);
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

FUNCTION void sum_tails(ARGUMENTS, Real mean, Real reach, Real* tails) {
  FOR_EACH_ENTRY(entry) {
    Sample sample;
    if (!read_sample(PASSED, entry, &sample)) continue;
    const Real term = squared(times(sample.weight, deviation(sample, mean)));
    const int tail = tail_of(sample, mean, reach);
    if (tail == tail_below) tails[tail_below] = plus(tails[tail_below], term);
    if (tail == tail_above) tails[tail_above] = plus(tails[tail_above], term);
    if (tail == between_tails) tails[between_tails] = widen(1);
  }
}

FUNCTION void store_bin(ARGUMENTS, const Real* sums, Real variance) {
  if (local_index() != 0) return;
  const size_t at = (size_t)launch.first * launch.plan.bins + OWN_BIN;
  if (launch.work.moments) {
    GLOBAL Real* const out = WORK_ARRAY(Real, moments) + at * (moments_count + 1);
#pragma unroll
    for (int k = 0; k < moments_count; ++k) out[k] = sums[k];
    out[moments_count] = variance;
  } else {
    store_result(PASSED, at, sums[of_signal], variance, sums[of_norm], launch.exposure);
  }
}

// The reduction's part of row `first`, from the gathered pixels. A group takes a bin.
KERNEL reduce_bins(ARGUMENTS) {
  SHARED Real scratch[totals_count * group_size];
  const ErrorLayout rules = launch.reduction.errors;
  Real sums[totals_count];
  Real mean = widen(0);
  Real reach = widen(0);
  Real spread = widen(0);
  uint32_t rejected = 0;
  bool are_counts = false;
  bool is_last = false;
  for (uint32_t pass = 0; !is_last; ++pass) {
    sum_within(PASSED, mean, reach, rejected, sums);
    sum_over_group(sums, totals_count, scratch);
    if (pass == 0) are_counts = is_zero(sums[of_fractions]);
    is_last = pass == rules.clip_iterations || is_zero(sums[of_norm]) ||
              (pass > 0 && is_zero(sums[of_rejected]));
    mean = over(sums[of_signal], sums[of_norm]);

    // Clipping needs either the spread, for its reach, or the tails beyond that.
    const bool by_spread = is_last ? rules.reports_spread : rules.clips_by_spread;
    const bool by_tails = !is_last && rules.weighs_tails;
    Real second[tails_count] = {widen(0), widen(0), widen(0)};
    if (by_spread) second[0] = sum_spread(PASSED, mean);
    if (by_tails) sum_tails(PASSED, mean, clip_reach(rules, sums, widen(0), are_counts), second);
    sum_over_group(second, tails_count, scratch);
    spread = second[0];
    if (!is_last) reach = clip_reach(rules, sums, spread, are_counts);
    rejected = by_tails ? rejected_tails(second) : 1 << tail_below | 1 << tail_above;
  }
  store_bin(PASSED, sums, bin_variance(rules, sums, sums[of_variance], spread, are_counts));
}
