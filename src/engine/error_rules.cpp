#include "engine/error_rules.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "engine/bin_result.hpp"

namespace ringsum {
namespace {

const double root_two_pi = std::sqrt(2 * std::numbers::pi);

double normal_density(double z) { return std::exp(-z * z / 2) / root_two_pi; }

double normal_quantile(double share) {
  double z = 0;
  for (int halving = 0; halving < 48; ++halving) {
    const double step = std::ldexp(4.0, -halving);
    z += std::erfc(-z / std::numbers::sqrt2) / 2 < share ? step : -step;
  }
  return z;
}

// The variance of standard normal values that are clamped to two of their percentiles.
double winsorized_variance(Range percent) {
  const double below = percent.low / 100;
  const double above = 1 - percent.high / 100;
  const double low = normal_quantile(below);
  const double high = -normal_quantile(above);
  const double mean = below * low + above * high + normal_density(low) - normal_density(high);
  const double tails = below * low * low + above * high * high;
  const double between =
      1 - below - above + low * normal_density(low) - high * normal_density(high);
  return tails + between - mean * mean;
}

// Tukey and McLaughlin's for a trimmed mean, which tends to that of a quantile: pi / 2 for a
// median.
double inflation_by(Range percent) {
  const double width = (percent.high - percent.low) / 100;
  if (width > 1e-3) return winsorized_variance(percent) / (width * width);
  const double share = std::clamp((percent.low + percent.high) / 200, 1e-6, 1 - 1e-6);
  return share * (1 - share) / std::pow(normal_density(normal_quantile(share)), 2);
}

// Bessel's correction for unequal weights: the pixels have drawn the mean towards themselves. NaN
// if one pixel all but decides it, as nothing then shows the scatter.
double unbiased_spread(double spread, const Moments& sums) {
  const double freedom = 1 - 2 * sums.norm_cubes / (sums.norm * sums.norm_squares) +
                         sums.norm_squares / (sums.norm * sums.norm);
  return freedom > 0.01 ? spread / freedom : std::numeric_limits<double>::quiet_NaN();
}

// A median of whole counts steps by one where their mean is 1/6 + 1/2 from it, so near there it
// scatters by half a count, however many pixels there are. `variance` is that of the median without
// steps. The bell stands for p (1 - p), with p the normal chance of a step.
double with_steps(double variance, const Moments& all, const Moments& kept) {
  const double per_count = all.weight / all.norm;
  const double lead = (all.signal / all.norm - kept.signal / kept.norm) / per_count;
  const double to_step = std::abs(lead - 1.0 / 6) - 0.5;
  const double blur =
      std::max(variance / (per_count * per_count), all.norm_squares / (all.norm * all.norm));
  const double bell = 1 + 0.1875 * to_step * to_step / blur;
  return std::max(variance, std::pow(0.5 * per_count / (bell * bell), 2));
}

}  // namespace

std::vector<ErrorRules> error_rules(const Plan& plan, BatchKind kind) {
  std::vector<ErrorRules> all;
  all.reserve(plan.reductions.size());
  for (const Reduction& reduction : plan.reductions) all.emplace_back(plan, reduction, kind);
  return all;
}

bool has_poisson_errors(const Plan& plan) {
  return std::ranges::any_of(plan.reductions, [](const Reduction& one) {
    return one.statistics.errors == ErrorModel::poisson ||
           one.statistics.errors == ErrorModel::hybrid;
  });
}

ErrorRules::ErrorRules(const Plan& plan, const Reduction& reduction, BatchKind kind)
    : first_bin(reduction.first_bin),
      end_bin(reduction.end_bin()),
      empty(reduction.statistics.empty),
      like_pyfai(plan.pixel_rules.like_pyfai),
      has_errors(reduction.has_errors()),
      percentile(reduction.statistics.percentile) {
  const Statistics& statistics = reduction.statistics;
  const ErrorModel errors = statistics.errors;
  is_poisson = errors != ErrorModel::variance && !kind.has_variances;
  reports_spread = errors == ErrorModel::azimuthal;
  clips_by_spread = errors != ErrorModel::poisson && errors != ErrorModel::variance;
  weighs_tails = !clips_by_spread && !like_pyfai;
  widens_errors = statistics.percentile && !like_pyfai;
  least_pixel_variance = like_pyfai ? 1 : 0;
  if (const auto& clip = statistics.sigma_clip) {
    clip_threshold = clip->threshold;
    clip_iterations = clip->iterations;
  }
  if (const auto& window = statistics.percentile) {
    spread_window = {std::min(window->low, 25.0), std::max(window->high, 75.0)};
    clamped_variance = winsorized_variance(spread_window);
    inflation = inflation_by(*window);
  }
}

double ErrorRules::variance(const Moments& kept, double spread, bool are_counts) const {
  if (like_pyfai) return reports_spread ? spread : kept.variance;
  const double variance = reports_spread ? unbiased_spread(spread, kept) : kept.variance;
  const bool has_floor = reports_spread ? are_counts : is_poisson;
  return has_floor ? at_least_one_count(variance, kept.weight_squares, kept.pixels) : variance;
}

double ErrorRules::filtered_variance(const Moments& all, const Moments& kept, double spread,
                                     bool are_counts) const {
  // The plain mean's, had all pixels been like those near the window. Outliers must not count.
  Moments typical = all;
  typical.variance = kept.variance * all.norm_squares / kept.norm_squares;
  const double of_mean = variance(typical, spread / clamped_variance, are_counts);
  // No percentile scatters more than a single pixel does.
  const double effective_pixels = all.norm * all.norm / all.norm_squares;
  const double smooth = of_mean * std::min(inflation, effective_pixels) / (all.norm * all.norm);
  const bool is_median = kept.pixels < 3 && inflation > 1.5 && inflation < 1.625;
  return (are_counts && is_median ? with_steps(smooth, all, kept) : smooth) * kept.norm * kept.norm;
}

// The threshold is a floor under Chauvenet's, at which half a pixel would be lost by chance. The
// last term keeps rounding error from clipping a bin whose pixels are all equal.
double ErrorRules::clip_reach(const Moments& kept, double spread, bool are_counts) const {
  double variance = clips_by_spread ? spread : kept.variance;
  // Where most pixels hold 0, a deviation of less than one count would reject every photon.
  if (!like_pyfai && (clips_by_spread ? are_counts : is_poisson)) {
    variance = std::max(variance, kept.weight_squares);
  }
  const double chauvenet = std::sqrt(2 * std::log(std::max(kept.weight, 3.0) / root_two_pi));
  return std::max(clip_threshold, chauvenet) * std::sqrt(variance / kept.norm_squares) +
         1e-12 * std::abs(kept.signal / kept.norm);
}

Deviations ErrorRules::clip_window(double reach, const Tails& tails) {
  constexpr double unbounded = std::numeric_limits<double>::infinity();
  // No simple ratio, which small bins of whole numbers would hit exactly.
  const double lopsided = tails.any_between ? 1.703125 : 1.0009765625;
  if (tails.below > lopsided * tails.above) return {-reach, unbounded};
  if (tails.above > lopsided * tails.below || !tails.any_between) return {-unbounded, reach};
  return {-reach, reach};
}

}  // namespace ringsum
