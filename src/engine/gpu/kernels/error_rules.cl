// From a bin's moments to its variance, and to what sigma clipping rejects, as in
// engine/error_rules.cpp.

// As Moments, and then whether any pixel holds a fraction.
enum {
  of_signal,
  of_norm,
  of_weight,
  of_variance,
  of_norm_squares,
  of_norm_cubes,
  of_weight_squares,
  of_pixels,
  of_fractions,
  totals_count
};

// As Tails.
enum { tail_below, tail_above, between_tails, tails_count };

FUNCTION Real unbiased_spread(Real spread, const Real* sums) {
  const Real cubes = over(sums[of_norm_cubes], times(sums[of_norm], sums[of_norm_squares]));
  const Real freedom = plus(minus(widen(1), plus(cubes, cubes)),
                            over(sums[of_norm_squares], squared(sums[of_norm])));
  return exceeds(freedom, widen(0.01f)) ? over(spread, freedom) : widen(NAN);
}

// `modelled` stands for sums[of_variance].
FUNCTION Real bin_variance(ErrorLayout rules, const Real* sums, Real modelled, Real spread,
                           bool are_counts) {
  if (rules.like_pyfai) return rules.reports_spread ? spread : modelled;
  const Real variance = rules.reports_spread ? unbiased_spread(spread, sums) : modelled;
  const bool has_floor = rules.reports_spread ? are_counts : rules.is_poisson != 0;
  return has_floor ? at_least_one_count(variance, sums[of_weight_squares], sums[of_pixels])
                   : variance;
}

FUNCTION Real with_steps(Real variance, const Real* all, const Real* kept) {
  const Real per_count = over(all[of_weight], all[of_norm]);
  const Real lead = over(
      minus(over(all[of_signal], all[of_norm]), over(kept[of_signal], kept[of_norm])), per_count);
  const Real to_step = minus(magnitude(minus(lead, over(widen(1), widen(6)))), widen(0.5f));
  const Real blur =
      larger(over(variance, squared(per_count)), over(all[of_norm_squares], squared(all[of_norm])));
  const Real bell = plus(widen(1), over(times(widen(0.1875f), squared(to_step)), blur));
  const Real stepped = squared(over(over(times(widen(0.5f), per_count), bell), bell));
  return exceeds(stepped, variance) ? stepped : variance;
}

FUNCTION Real filtered_variance(ErrorLayout rules, const Real* all, const Real* kept, Real spread) {
  const Real typical = times(kept[of_variance], over(all[of_norm_squares], kept[of_norm_squares]));
  const Real of_mean = bin_variance(rules, all, typical, over(spread, rules.clamped_variance),
                                    is_zero(all[of_fractions]));
  const Real effective_pixels = over(squared(all[of_norm]), all[of_norm_squares]);
  const Real inflation =
      exceeds(rules.inflation, effective_pixels) ? effective_pixels : rules.inflation;
  const Real smooth = over(times(of_mean, inflation), squared(all[of_norm]));
  const bool steps = is_zero(all[of_fractions]) && exceeds(widen(3), kept[of_pixels]) &&
                     exceeds(rules.inflation, widen(1.5f)) &&
                     exceeds(widen(1.625f), rules.inflation);
  return times(steps ? with_steps(smooth, all, kept) : smooth, squared(kept[of_norm]));
}

FUNCTION Real clip_reach(ErrorLayout rules, const Real* sums, Real spread, bool are_counts) {
  Real variance = rules.clips_by_spread ? spread : sums[of_variance];
  if (!rules.like_pyfai && (rules.clips_by_spread ? are_counts : rules.is_poisson != 0)) {
    variance = larger(variance, sums[of_weight_squares]);
  }
  const Real root_two_pi = plus(widen(2.50662827f), widen(-2.86602297e-10f));
  const Real count = larger(sums[of_weight], widen(3));
  const Real chauvenet = root(times(widen(2), logarithm(over(count, root_two_pi))));
  const Real deviation = root(over(variance, sums[of_norm_squares]));
  return plus(times(larger(rules.clip_threshold, chauvenet), deviation),
              times(widen(1e-12f), magnitude(over(sums[of_signal], sums[of_norm]))));
}

// As clip_window: a bit for each tail that is rejected.
FUNCTION uint32_t rejected_tails(const Real* tails) {
  const bool any_between = !is_zero(tails[between_tails]);
  const Real lopsided = widen(any_between ? 1.703125f : 1.0009765625f);
  if (exceeds(tails[tail_below], times(lopsided, tails[tail_above]))) return 1 << tail_below;
  if (exceeds(tails[tail_above], times(lopsided, tails[tail_below])) || !any_between) {
    return 1 << tail_above;
  }
  return 1 << tail_below | 1 << tail_above;
}
