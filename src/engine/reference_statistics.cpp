#include "engine/reference_statistics.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ringsum {
namespace {

template <class Term>
double sum(const std::vector<Sample>& samples, Term term) {
  double total = 0;
  for (const Sample& sample : samples) total += term(sample);
  return total;
}

double square(double value) { return value * value; }

Moments moments(const std::vector<Sample>& samples) {
  Moments sums;
  for (const Sample& sample : samples) add_sample(sums, sample);
  return sums;
}

double spread(const std::vector<Sample>& samples) {
  const Moments sums = moments(samples);
  const double mean = sums.signal / sums.norm;
  return sum(samples,
             [&](const Sample& s) { return square(s.weight * (s.signal - mean * s.norm)); });
}

void clip(std::vector<Sample>& samples, const ErrorRules& rules, bool are_counts) {
  for (int pass = 0; pass < rules.clip_iterations && !samples.empty(); ++pass) {
    const Moments sums = moments(samples);
    const double reach = rules.clip_reach(sums, spread(samples), are_counts);
    const auto deviation = [&](const Sample& s) {
      return s.signal / s.norm - sums.signal / sums.norm;
    };
    Tails tails;
    for (const Sample& s : samples) {
      const double term = square(s.weight * s.norm * deviation(s));
      if (deviation(s) < -reach) tails.below += term;
      if (deviation(s) > reach) tails.above += term;
      tails.any_between |= std::abs(deviation(s)) <= reach;
    }
    const Deviations kept =
        rules.weighs_tails ? ErrorRules::clip_window(reach, tails) : Deviations{-reach, reach};
    const auto outlier = [&](const Sample& s) {
      return deviation(s) < kept.low || deviation(s) > kept.high;
    };
    if (std::erase_if(samples, outlier) == 0) break;
  }
}

float ranked_value(const Sample& sample) { return float(sample.signal) / float(sample.norm); }

struct Selected {
  std::vector<Sample> kept;
  std::vector<Sample> touched;  // in order of value
};

// In order of value, each sample covers an interval of the total weight. Those that lie within the
// window or span it are kept, or failing that, those that it touches.
Selected select(std::vector<Sample> samples, Range percent) {
  // A negative weight, as pyFAI has under the beam, still gets a place of its own in the order.
  const double least =
      0x1p-44 * sum(samples, [](const Sample& s) { return std::abs(s.weight * s.norm); });
  const auto mass = [&](const Sample& s) {
    return s.weight * s.norm > 0 ? s.weight * s.norm : least;
  };
  std::stable_sort(samples.begin(), samples.end(), [&](const Sample& a, const Sample& b) {
    return ranked_value(a) < ranked_value(b);
  });
  const double total = sum(samples, mass);
  const double low = percent.low * total / 100;
  const double high = percent.high == 100 ? total : percent.high * total / 100;
  std::vector<Sample> kept;
  std::vector<Sample> touched;
  double end = 0;
  for (const Sample& sample : samples) {
    const double start = end;
    end += mass(sample);
    if ((low <= start && end <= high) || (start <= low && high <= end)) kept.push_back(sample);
    if (low <= end && start <= high) touched.push_back(sample);
  }
  return {kept.empty() ? touched : kept, touched};
}

double clamped_spread(std::vector<Sample> samples, Range percent) {
  const std::vector<Sample> within = select(samples, percent).touched;
  const float low = ranked_value(within.front());
  const float high = ranked_value(within.back());
  // Counted from `low`, so that equal values have no spread at all.
  for (Sample& s : samples)
    s.signal = (double{std::clamp(ranked_value(s), low, high)} - low) * s.norm;
  return spread(samples);
}

}  // namespace

void add_sample(Moments& sums, const Sample& sample) {
  const double norm = sample.weight * sample.norm;
  sums.signal += sample.weight * sample.signal;
  sums.norm += norm;
  sums.weight += sample.weight;
  sums.variance += square(sample.weight) * sample.variance;
  sums.norm_squares += square(norm);
  sums.norm_cubes += square(norm) * norm;
  sums.weight_squares += square(sample.weight);
  sums.pixels += 1;
}

ReducedBin reduce_bin(std::vector<Sample> samples, const ErrorRules& rules) {
  if (samples.empty()) return {};
  const bool are_counts = std::ranges::all_of(samples, &Sample::is_count);
  clip(samples, rules, are_counts);
  if (rules.percentile && rules.widens_errors) {
    const Moments kept = moments(select(samples, *rules.percentile).kept);
    const double clamped = rules.reports_spread ? clamped_spread(samples, rules.spread_window) : 0;
    return {kept, rules.filtered_variance(moments(samples), kept, clamped, are_counts)};
  }
  if (rules.percentile) samples = select(samples, *rules.percentile).kept;
  const Moments kept = moments(samples);
  return {kept, rules.variance(kept, spread(samples), are_counts)};
}

}  // namespace ringsum
