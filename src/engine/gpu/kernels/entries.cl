// A group's way through one bin of one image. Each thread always takes the same entries.

typedef struct {
  GLOBAL const float* image;
  uint32_t number;
  uint32_t first;  // entry
  uint32_t end;
} Bin;

// For `count` images. Neighbouring groups take the same bin, and so find its entries in cache.
FUNCTION Bin own_bin(ARGUMENTS) {
  const uint32_t number = launch.reduction.first_bin + (uint32_t)get_group_id(0) / launch.count;
  GLOBAL const uint32_t* const bounds = PLAN_ARRAY(uint32_t, bin_first) + number;
  const Bin bin = {image + own_job(PASSED) * launch.image_floats, number, bounds[0], bounds[1]};
  return bin;
}

typedef struct {
  uint32_t pixel;
  float raw;
  float weight;
  float norm;
} Entry;

FUNCTION Entry load_entry(ARGUMENTS, Bin bin, uint32_t entry, uint32_t pixel) {
  const Entry loaded = {pixel, bin.image[pixel], PLAN_ARRAY(float, entry_weight)[entry],
                        PLAN_ARRAY(float, entry_norm)[entry]};
  return loaded;
}

FUNCTION Entry entry_at(ARGUMENTS, Bin bin, uint32_t entry) {
  return load_entry(PASSED, bin, entry, PLAN_ARRAY(uint32_t, entry_pixel)[entry]);
}

// Global memory is slow to answer, so a thread loads IN_FLIGHT entries, team_size apart, before it
// uses any. Those past the bin's end read as invalid.
FUNCTION uint32_t first_entry(Bin bin) {
  return bin.first + local_index() / team_size * team_size * IN_FLIGHT + local_index() % team_size;
}

FUNCTION uint32_t entry_step(void) { return get_local_size(0) * IN_FLIGHT; }

FUNCTION void load_entries(ARGUMENTS, Bin bin, uint32_t first, Entry* loaded) {
  GLOBAL const uint32_t* const pixels = PLAN_ARRAY(uint32_t, entry_pixel) + first;
  GLOBAL const float* const weights = PLAN_ARRAY(float, entry_weight) + first;
  GLOBAL const float* const norms = PLAN_ARRAY(float, entry_norm) + first;
#pragma unroll
  for (int k = 0; k < IN_FLIGHT; ++k) {
    const Entry none = {0, NAN, 0, 1};
    loaded[k] = none;
    if (first + k * team_size >= bin.end) continue;
    loaded[k].pixel = pixels[k * team_size];
    loaded[k].weight = weights[k * team_size];
    loaded[k].norm = norms[k * team_size];
  }
#pragma unroll
  for (int k = 0; k < IN_FLIGHT; ++k) {
    if (first + k * team_size < bin.end) loaded[k].raw = bin.image[loaded[k].pixel];
  }
}

typedef struct {
  Real weight;
  Real signal;
  Real norm;
  Real variance;
  float narrow_signal;
  float narrow_norm;
  bool is_count;
} Sample;

// False if the pixel is invalid.
FUNCTION bool read_sample(ARGUMENTS, Entry entry, Sample* sample) {
  const bool is_supplied = launch.work.variances || launch.plan.variance;
  sample->narrow_signal = entry.raw;
  sample->narrow_norm = entry.norm;
  bool is_valid = !isnan(entry.raw);
  sample->weight = widen(entry.weight);
  sample->signal = widen(entry.raw);
  sample->norm = widen(entry.norm);
  sample->variance = widen(fmax(entry.raw, launch.reduction.errors.least_pixel_variance));
  sample->is_count = entry.raw == floor(entry.raw);
  if (launch.work.shares || launch.plan.dark || is_supplied) {
    float2 share = {1, 1};  // as in Share
    if (launch.work.shares) share = WORK_ARRAY(float2, shares)[entry.pixel];
    if (launch.plan.dark) {
      const float dark = PLAN_ARRAY(float, dark)[entry.pixel];
      sample->signal = minus(sample->signal, product(share.x, dark));
    }
    if (is_supplied) {
      GLOBAL const float* const variances =
          launch.work.variances ? WORK_ARRAY(float, variances) : PLAN_ARRAY(float, variance);
      sample->variance = product(share.x, variances[entry.pixel]);
      is_valid = is_valid && variances[entry.pixel] >= 0;
    }
    sample->norm = times(sample->norm, widen(share.y));
    sample->narrow_signal = narrow(sample->signal);
    sample->narrow_norm = narrow(sample->norm);
  }
  return is_valid;
}

// As percentiles rank it. The sum turns -0 into 0.
FUNCTION float value_of(Sample sample) { return sample.narrow_signal / sample.narrow_norm + 0.0f; }

// Sums over some of a thread's samples. They can be joined with other threads' about any mean.
typedef struct {
  Real sums[totals_count];
  Real centre;  // at which the spread is least
  Real spread;  // the sum of w^2 (s - centre n)^2
  Real lean;    // the sum of w^2 n (s - centre n), until settle_part makes it 0
} Part;

FUNCTION void begin_part(Part* part, Real centre) {
#pragma unroll
  for (int k = 0; k < totals_count; ++k) part->sums[k] = widen(0);
  part->centre = centre;
  part->spread = part->lean = widen(0);
}

FUNCTION void add_sample(Part* part, Sample sample) {
  Real* const sums = part->sums;
  const Real signal = times(sample.weight, sample.signal);
  const Real norm = times(sample.weight, sample.norm);
  const Real norm_square = squared(norm);
  const Real weight_square = squared(sample.weight);
  const Real deviation = minus(signal, times(part->centre, norm));
  sums[of_signal] = plus(sums[of_signal], signal);
  sums[of_norm] = plus(sums[of_norm], norm);
  sums[of_weight] = plus(sums[of_weight], sample.weight);
  sums[of_variance] = plus(sums[of_variance], times(weight_square, sample.variance));
  sums[of_norm_squares] = plus(sums[of_norm_squares], norm_square);
  sums[of_norm_cubes] = plus(sums[of_norm_cubes], times(norm_square, norm));
  sums[of_weight_squares] = plus(sums[of_weight_squares], weight_square);
  sums[of_pixels] = plus(sums[of_pixels], widen(1));
  if (!sample.is_count) sums[of_fractions] = widen(1);
  part->spread = plus(part->spread, squared(deviation));
  part->lean = plus(part->lean, times(deviation, norm));
}

// Moves the centre to where the spread is least. False if that cancels over 18 bits of the spread,
// and more than the centre's own rounding to float32: the samples must then be added again about
// it.
FUNCTION bool settle_part(Part* part) {
  if (is_zero(part->sums[of_norm_squares])) return true;
  const Real move = over(part->lean, part->sums[of_norm_squares]);
  const Real cancelled = times(move, part->lean);
  part->centre = plus(part->centre, move);
  part->spread = larger(minus(part->spread, cancelled), widen(0));
  return !exceeds(times(cancelled, widen(0x1p-18f)), part->spread) ||
         !exceeds(magnitude(move), times(magnitude(part->centre), widen(0x1p-22f)));
}

FUNCTION Real spread_about(const Part* part, Real mean) {
  if (is_zero(part->sums[of_pixels])) return widen(0);
  return plus(part->spread, times(part->sums[of_norm_squares], squared(minus(mean, part->centre))));
}

// Every thread gets the group's totals. The order of addition is fixed.
FUNCTION void sum_over_group(const Real* own, Real* totals, int count, LOCAL Real* scratch) {
  sync_group();
  for (int k = 0; k < count; ++k) scratch[k * group_size + local_index()] = own[k];
  sync_group();
  // Eight threads share the rest of each sum, and then one takes theirs.
  const uint32_t stride = get_local_size(0);
  for (uint32_t task = local_index(); task < 8 * count; task += stride) {
    LOCAL Real* const terms = scratch + task / 8 * group_size + task % 8;
    Real sum = terms[0];
#pragma unroll 4
    for (uint32_t at = 8; at < stride; at += 8) sum = plus(sum, terms[at]);
    terms[0] = sum;
  }
  sync_group();
  if (local_index() < count) {
    LOCAL Real* const terms = scratch + local_index() * group_size;
    Real sum = terms[0];
    for (uint32_t at = 1; at < 8; ++at) sum = plus(sum, terms[at]);
    terms[0] = sum;
  }
  sync_group();
  for (int k = 0; k < count; ++k) totals[k] = scratch[k * group_size];
}

FUNCTION void store_bin(ARGUMENTS, Bin bin, const Real* sums, Real variance) {
  if (local_index() != 0) return;
  const bool is_sum = launch.work.shares != 0;
  const uint32_t row = is_sum ? launch.first : JOBS[launch.first + own_job(PASSED)].frame;
  const size_t at = (size_t)row * launch.plan.bins + bin.number;
  if (launch.work.moments) {
    store_moments(PASSED, at, sums, variance);
  } else {
    store_result(PASSED, at, sums[of_signal], variance, sums[of_norm],
                 is_sum ? launch.exposure : WORK_ARRAY(FrameTerms, frames)[row].exposure);
  }
}
