// The percentile filter, as in engine/percentile.hpp. A sample of the bin brackets each end of the
// window. One pass then weighs the pixels below the bracket and lists those in it, and the search
// goes on in that list, 8 bits of the keys at a time. Only a bracket that misses or holds too many
// costs further passes.

enum { digits = 256, most_listed = 3072 };

// A key is the value's bits, made to ascend, and then just enough bits for the place in the bin.
FUNCTION uint32_t place_bits(Bin bin) { return 32 - clz((bin.end - bin.first) | 1); }

FUNCTION uint64_t rank_key(Bin bin, Sample sample, uint32_t entry) {
  const uint32_t bits = as_uint(value_of(sample));
  return (uint64_t)(bits >> 31 ? ~bits : bits | 0x80000000U) << place_bits(bin) |
         (entry - bin.first);
}

FUNCTION uint64_t last_key(Bin bin) { return ~0UL >> (32 - place_bits(bin)); }

FUNCTION uint32_t ranked_entry(Bin bin, uint64_t key) {
  return bin.first + ((uint32_t)key & ~0U >> (32 - place_bits(bin)));
}

FUNCTION float ranked_value(Bin bin, uint64_t key) {
  const uint32_t ordered = key >> place_bits(bin);
  return as_float(ordered >> 31 ? ordered ^ 0x80000000U : ~ordered);
}

FUNCTION uint64_t rank_mass(Sample sample, Real scale) {
  const Real mass = times(sample.weight, sample.norm);
  const uint64_t whole = exceeds(mass, widen(0)) ? whole_part(times(mass, scale)) : 0;
  return whole > 0 ? whole : 1;
}

// By halves, as 64-bit atomics may be lacking. The lower one has carried if it ends up below what
// was added: 0xfffffffe + 3 = 1, and 1 < 3.
FUNCTION void add_mass(LOCAL uint64_t* sum, uint64_t mass) {
  LOCAL uint32_t* const halves = (LOCAL uint32_t*)sum;
  const uint32_t low = (uint32_t)mass;
  const uint32_t carry = atomic_add(halves, low) + low < low;
  const uint32_t high = (uint32_t)(mass >> 32) + carry;
  if (high != 0) atomic_add(halves + 1, high);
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
  uint64_t first;
  uint64_t last;  // included
} KeyRange;

typedef struct {
  uint64_t masses[digits];       // of the keys in the range that is searched
  uint64_t coarse[digits / 16];  // their sums, 16 at a time
  uint64_t sampled[group_size];  // in order
  uint64_t below;                // that range
  uint64_t total;
  RankedPixel ends[4];  // the first and last pixel to touch each window of `percentiles`
  uint32_t valid_samples;
  uint32_t listed;
} Selection;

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

FUNCTION bool window_keeps(uint64_t low, uint64_t high, RankedPixel pixel) {
  return (low <= 2 * pixel.start && 2 * pixel.end <= high) ||
         (2 * pixel.start <= low && high <= 2 * pixel.end);
}

// Each thread takes one entry, and finds its rank by counting. A barrier must follow.
FUNCTION void sample_keys(ARGUMENTS, Bin bin, LOCAL Selection* selection, LOCAL uint64_t* list) {
  const uint32_t size = get_local_size(0);
  const uint32_t stride = max((bin.end - bin.first) / size, 1U);
  const uint32_t entry = bin.first + local_index() * stride + stride / 2;
  uint64_t key = last_key(bin) + 1 + local_index();
  Sample sample;
  if (entry < bin.end && read_sample(PASSED, entry_at(PASSED, bin, entry), &sample)) {
    key = rank_key(bin, sample, entry);
  }
  list[local_index()] = key;
  if (local_index() == 0) selection->valid_samples = 0;
  sync_group();
  uint32_t rank = 0;
#pragma unroll 8
  for (uint32_t other = 0; other < size; ++other) rank += list[other] < key;
  selection->sampled[rank] = key;
  if (key <= last_key(bin)) atomic_add(&selection->valid_samples, 1);
}

// The median of 128 samples scatters by 5.7 ranks. The margin is 2.5 times that, or less where the
// list would overflow.
FUNCTION KeyRange bracket(ARGUMENTS, Bin bin, LOCAL const Selection* selection, int side) {
  const uint32_t fitting = most_listed * group_size * 2 / 5 / (bin.end - bin.first + 1);
  const uint32_t margin = fitting < 9 ? 14 : min(fitting, 14U);
  const uint32_t count = selection->valid_samples;
  const uint32_t rank = (uint64_t)count * percentile_at(PASSED, side) / whole_mass;
  const KeyRange range = {
      rank > margin ? selection->sampled[rank - margin - 1] : 0,
      rank + margin < count ? selection->sampled[rank + margin] : last_key(bin)};
  return range;
}

// Where to look after a miss: as far as the samples go, and then beyond.
FUNCTION KeyRange beside(Bin bin, LOCAL const Selection* selection, KeyRange missed,
                         bool is_below) {
  const uint64_t lowest = selection->sampled[0];
  const uint64_t highest = selection->sampled[max(selection->valid_samples, 1U) - 1];
  const KeyRange below = {lowest < missed.first ? lowest : 0, missed.first - 1};
  const KeyRange above = {missed.last + 1, highest > missed.last ? highest : last_key(bin)};
  return is_below ? below : above;
}

// Goes through the whole bin.
FUNCTION void weigh_bin(ARGUMENTS, Bin bin, KeyRange range, uint32_t shift,
                        LOCAL Selection* selection, LOCAL uint64_t* list) {
  const Real scale = PLAN_ARRAY(Real, mass_scales)[bin.number];
  uint64_t below = 0;
  uint64_t total = 0;
#pragma unroll 1
  for (uint32_t first = first_entry(bin); first < bin.end; first += entry_step()) {
    Entry loaded[IN_FLIGHT];
    load_entries(PASSED, bin, first, loaded);
#pragma unroll
    for (int k = 0; k < IN_FLIGHT; ++k) {
      Sample sample;
      if (!read_sample(PASSED, loaded[k], &sample)) continue;
      const uint64_t key = rank_key(bin, sample, first + k * team_size);
      const uint64_t mass = rank_mass(sample, scale);
      total += mass;
      if (key < range.first) below += mass;
      if (key < range.first || key > range.last) continue;
      add_mass(selection->masses + ((key - range.first) >> shift), mass);
      const uint32_t place = atomic_add(&selection->listed, 1);
      if (place < most_listed) list[place] = key;
    }
  }
  if (below > 0) add_mass(&selection->below, below);
  if (total > 0) add_mass(&selection->total, total);
}

FUNCTION void weigh_list(ARGUMENTS, Bin bin, KeyRange range, uint32_t shift,
                         LOCAL Selection* selection, LOCAL const uint64_t* list) {
#pragma unroll 1
  for (uint32_t place = local_index(); place < selection->listed; place += get_local_size(0)) {
    const uint64_t key = list[place];
    if (key < range.first || key > range.last) continue;
    // Only its mass is wanted, for which the pixel's number matters only in a sum of frames.
    const uint32_t entry = ranked_entry(bin, key);
    const uint32_t pixel = launch.work.shares ? PLAN_ARRAY(uint32_t, entry_pixel)[entry] : 0;
    Sample sample;
    read_sample(PASSED, load_entry(PASSED, bin, entry, pixel), &sample);
    add_mass(selection->masses + ((key - range.first) >> shift),
             rank_mass(sample, PLAN_ARRAY(Real, mass_scales)[bin.number]));
  }
}

// How many of the 16 masses end at or before `unit`. They are added to `start`.
FUNCTION uint32_t masses_before(LOCAL const uint64_t* masses, uint64_t unit, uint64_t* start) {
  uint32_t count = 0;
#pragma unroll 1
  for (; count < 16 && unit >= *start + masses[count]; ++count) *start += masses[count];
  return count;
}

// Finds the first `count` ends. All threads take the same decisions.
FUNCTION void find_ends(ARGUMENTS, Bin bin, LOCAL Selection* selection, LOCAL uint64_t* list,
                        int count) {
  sample_keys(PASSED, bin, selection, list);
  sync_group();
  KeyRange range = bracket(PASSED, bin, selection, 0);
  uint64_t start = 0;  // the mass below it
  bool is_listed = false;
#pragma unroll 1
  for (int side = 0; side < count;) {
    for (uint32_t digit = local_index(); digit < digits; digit += get_local_size(0)) {
      selection->masses[digit] = 0;
    }
    if (local_index() == 0 && !is_listed)
      selection->below = selection->total = selection->listed = 0;
    sync_group();
    const uint32_t shift = 56 - clz((range.last - range.first) | (digits - 1));
    if (is_listed) {
      weigh_list(PASSED, bin, range, shift, selection, list);
    } else {
      weigh_bin(PASSED, bin, range, shift, selection, list);
    }
    sync_group();
    if (local_index() < digits / 16) {
      uint64_t sum = 0;
      // Each thread starts in another memory bank.
      for (uint32_t k = 0; k < 16; ++k) {
        sum += selection->masses[local_index() * 16 + (local_index() + k) % 16];
      }
      selection->coarse[local_index()] = sum;
    }
    sync_group();

    if (!is_listed) start = selection->below;
    const uint64_t total = selection->total;
    const uint64_t unit = unit_at_end(PASSED, total, side);
    const bool is_below = unit < start;
    const uint32_t coarse = masses_before(selection->coarse, unit, &start);
    if (total == 0) {
      side = count;
    } else if (is_below || coarse == 16) {
      range = beside(bin, selection, range, is_below);
    } else {
      const uint32_t digit =
          16 * coarse + masses_before(selection->masses + 16 * coarse, unit, &start);
      range.first += (uint64_t)digit << shift;
      range.last = min(range.last, range.first + ((1UL << shift) - 1));
      is_listed = shift > 0 && selection->listed <= most_listed;
      if (shift == 0) {
        const RankedPixel found = {range.first, start, start + selection->masses[digit]};
        // For a median, one pixel is usually both ends.
        const int ends = side == 0 && unit_at_end(PASSED, total, 1) < found.end ? 2 : 1;
        if (local_index() < ends) selection->ends[side + local_index()] = found;
        side += ends;
        range = bracket(PASSED, bin, selection, side);
      }
    }
    sync_group();
  }
}

FUNCTION KeyRange kept_keys(ARGUMENTS, LOCAL const Selection* selection) {
  const uint64_t low = doubled_mass(selection->total, launch.reduction.percentiles[0]);
  const uint64_t high = doubled_mass(selection->total, launch.reduction.percentiles[1]);
  const RankedPixel first = selection->ends[0];
  const RankedPixel last = selection->ends[1];
  const bool keeps_first = window_keeps(low, high, first);
  const bool keeps_last = window_keeps(low, high, last);
  const bool keeps_both = !keeps_first && !keeps_last && first.end >= last.start;
  const KeyRange kept = {first.key + !(keeps_first || keeps_both),
                         last.key - !(keeps_last || keeps_both)};
  return kept;
}

// What filter_bins sums: all the pixels; those, with their values clamped to ends 2 and 3 and
// counted from the lower; and the pixels that are kept.
enum { sum_all, sum_clamped, sum_kept };

FUNCTION void sum_ranked(ARGUMENTS, Bin bin, LOCAL const Selection* selection, int stage,
                         Part* part) {
  const KeyRange kept = kept_keys(PASSED, selection);
  const float low = ranked_value(bin, selection->ends[2].key);
  const float high = ranked_value(bin, selection->ends[3].key);
  Bin walked = bin;
  uint32_t start = first_entry(bin);
  if (selection->total == 0) {
    walked.end = 0;
  } else if (stage == sum_kept && selection->ends[0].end >= selection->ends[1].start) {
    // No pixel lies between the two ends.
    const uint32_t ends = selection->ends[0].key == selection->ends[1].key ? 1 : 2;
    start = ranked_entry(bin, selection->ends[local_index() % 2].key);
    walked.end = local_index() < ends ? start + 1 : 0;
  }
  part->centre = widen(stage == sum_clamped ? 0 : ranked_value(bin, selection->ends[0].key));
  bool is_settled = false;
#pragma unroll 1
  for (int attempt = 0; attempt < 2 && !is_settled; ++attempt) {
    begin_part(part, part->centre);
#pragma unroll 1
    for (uint32_t first = start; first < walked.end; first += entry_step()) {
      Entry loaded[IN_FLIGHT];
      load_entries(PASSED, walked, first, loaded);
#pragma unroll
      for (int k = 0; k < IN_FLIGHT; ++k) {
        Sample sample;
        if (!read_sample(PASSED, loaded[k], &sample)) continue;
        const uint64_t key = rank_key(bin, sample, first + k * team_size);
        if (stage == sum_kept && (key < kept.first || key > kept.last)) continue;
        if (stage == sum_clamped) {
          const Real clamped = minus(widen(fmin(fmax(value_of(sample), low), high)), widen(low));
          sample.signal = times(clamped, sample.norm);
        }
        add_sample(part, sample);
      }
    }
    is_settled = settle_part(part) || stage == sum_all;
  }
}

BIN_KERNEL filter_bins(ARGUMENTS) {
  SHARED Selection selection;
  SHARED uint64_t list[most_listed];
  SHARED Real all[totals_count];
  LOCAL Real* const scratch = (LOCAL Real*)list;  // once the ends are found
  const ErrorLayout rules = launch.reduction.errors;
  const Bin bin = own_bin(PASSED);
  const bool widens = rules.widens_errors && launch.reduction.has_errors;
  const bool clamps = widens && rules.reports_spread;
  find_ends(PASSED, bin, &selection, list, clamps ? 4 : 2);

  Real sums[totals_count];
  Real spread = widen(0);  // of the clamped pixels if errors widen, or else of the kept
#pragma unroll 1
  for (int stage = widens ? sum_all : sum_kept; stage <= sum_kept;
       stage += stage == sum_all && !clamps ? 2 : 1) {
    Part part;
    sum_ranked(PASSED, bin, &selection, stage, &part);
    sum_over_group(part.sums, sums, totals_count, scratch);
    if (stage == sum_all && local_index() < totals_count) {
      all[local_index()] = scratch[local_index() * group_size];
    }
    Real found = spread_about(&part, over(sums[of_signal], sums[of_norm]));
    sum_over_group(&found, &found, 1, scratch);
    if (stage == (widens ? sum_clamped : sum_kept)) spread = found;
  }
  if (local_index() != 0) return;
  Real of_all[totals_count];
  for (int k = 0; k < totals_count; ++k) of_all[k] = all[k];
  store_bin(PASSED, bin, sums,
            widens ? filtered_variance(rules, of_all, sums, spread)
                   : bin_variance(rules, sums, sums[of_variance], spread, false));
}
