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

double sum_norm(const std::vector<Sample>& samples) {
  return sum(samples, [](const Sample& s) { return s.weight * s.norm; });
}

double mean(const std::vector<Sample>& samples) {
  return sum(samples, [](const Sample& s) { return s.weight * s.signal; }) / sum_norm(samples);
}

double sum_variance(const std::vector<Sample>& samples, bool azimuthal) {
  const double centre = mean(samples);
  return sum(samples, [&](const Sample& s) {
    return square(s.weight) * (azimuthal ? square(s.signal - centre * s.norm) : s.variance);
  });
}

void clip(std::vector<Sample>& samples, SigmaClip settings, ErrorModel errors) {
  for (int pass = 0; pass < settings.iterations && !samples.empty(); ++pass) {
    const double centre = mean(samples);
    const double reach =
        clip_reach(settings.threshold, sum(samples, [](const Sample& s) { return s.weight; }),
                   sum_variance(samples, clips_by_spread(errors)),
                   sum(samples, [](const Sample& s) { return square(s.weight * s.norm); }), centre);
    const auto outlier = [&](const Sample& s) {
      return std::abs(s.signal / s.norm - centre) > reach;
    };
    if (std::erase_if(samples, outlier) == 0) break;
  }
}

// In order of value, each sample covers a stretch of the total weight. Those that lie within the
// window or span it are kept, or failing that, those that it touches.
std::vector<Sample> select(std::vector<Sample> samples, Range percent) {
  const auto value = [](const Sample& s) { return float(s.signal) / float(s.norm); };
  // A negative weight, as under the beam, still gets a place of its own in the order.
  const double least =
      0x1p-44 * sum(samples, [](const Sample& s) { return std::abs(s.weight * s.norm); });
  const auto mass = [&](const Sample& s) {
    return s.weight * s.norm > 0 ? s.weight * s.norm : least;
  };
  std::stable_sort(samples.begin(), samples.end(),
                   [&](const Sample& a, const Sample& b) { return value(a) < value(b); });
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
  return kept.empty() ? touched : kept;
}

}  // namespace

BinSums sum_bin(std::vector<Sample> samples, const Statistics& statistics) {
  if (statistics.sigma_clip) clip(samples, *statistics.sigma_clip, statistics.errors);
  if (statistics.percentile) samples = select(samples, *statistics.percentile);
  BinSums sums;
  for (const Sample& sample : samples) sums.add(sample);
  if (statistics.errors == ErrorModel::azimuthal) sums.variance = sum_variance(samples, true);
  return sums;
}

BinResult reduce_bin(std::vector<Sample> samples, const Statistics& statistics, double exposure) {
  const BinSums sums = sum_bin(std::move(samples), statistics);
  return divide_sums(sums.signal, sums.variance, sums.norm, exposure, statistics.empty);
}

}  // namespace ringsum
