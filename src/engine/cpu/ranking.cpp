#include "engine/cpu/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace ringsum::cpu {
namespace {

using Candidate = Ranking::Candidate;

// The pixel that holds unit number `unit` of the mass. Reorders `candidates`.
RankedPixel select(std::span<Candidate> candidates, uint64_t unit) {
  uint64_t before = 0;
  for (uint64_t seed = 1;;) {
    seed = seed * 6364136223846793005 + 1442695040888963407;  // sorted input gets good pivots too
    std::swap(candidates[(seed >> 32) * candidates.size() >> 32], candidates.back());
    const Candidate pivot = candidates.back();
    size_t lower = 0;
    uint64_t lower_mass = 0;
    for (Candidate& candidate : candidates.first(candidates.size() - 1)) {
      const Candidate moved = std::exchange(candidate, candidates[lower]);
      candidates[lower] = moved;
      const uint64_t is_lower = moved.key < pivot.key;  // without a branch, which would mispredict
      lower += is_lower;
      lower_mass += moved.mass & -is_lower;
    }
    if (unit < before + lower_mass) {
      candidates = candidates.first(lower);
      continue;
    }
    before += lower_mass + pivot.mass;
    if (unit < before) return {pivot.key, before - pivot.mass, before};
    candidates = candidates.subspan(lower, candidates.size() - lower - 1);
  }
}

}  // namespace

void Ranking::rank(const Gathered& pixels, const Terms& terms, double magnitude) {
  const double scale = mass_scale(magnitude);
  size_t count = 0;
  uint64_t total = 0;
  for (size_t index = 0; index < terms.count; ++index) {
    if (std::isnan(pixels.raw[index])) continue;
    double signal = pixels.raw[index];
    double norm = pixels.norm[index];
    if (pixels.share != nullptr) {
      signal -= double(pixels.share[index].frames) * pixels.dark[index];
      norm *= pixels.share[index].exposure;
    }
    keys_[index] = rank_key(float(signal), float(norm), index);
    candidates_[count] = {keys_[index], rank_mass(terms.norm[index], scale)};
    total += candidates_[count++].mass;
  }
  pixels_ = terms.count;
  valid_pixels_ = count;
  total_mass_ = total;
}

std::pair<RankedPixel, RankedPixel> Ranking::ends_of(const PercentileWindow& window) {
  const std::span<Candidate> candidates(candidates_.data(), valid_pixels_);
  const RankedPixel first = select(candidates, window.first_unit());
  return {first, window.last_unit() < first.end ? first : select(candidates, window.last_unit())};
}

double Ranking::clamped_spread(const Terms& terms, Range percent) {
  if (valid_pixels_ == 0) return 0;
  const auto [first, last] = ends_of({percent.low, percent.high, total_mass_});
  const double low = ranked_value(first.key);
  const auto clamped = [&, from = first.key, to = last.key](size_t index) {
    return terms.norm[index] * (ranked_value(std::clamp(keys_[index], from, to)) - low);
  };
  double signal = 0;
  double norm = 0;
  for (size_t index = 0; index < pixels_; ++index) {
    signal += clamped(index);
    norm += terms.norm[index];
  }
  const double mean = signal / norm;
  double spread = 0;
  for (size_t index = 0; index < pixels_; ++index) {
    const double deviation = clamped(index) - mean * terms.norm[index];
    spread += deviation * deviation;
  }
  return spread;
}

void Ranking::keep(const Terms& terms, Range percent) {
  if (valid_pixels_ == 0) return;
  const PercentileWindow window(percent.low, percent.high, total_mass_);
  const auto [first, last] = ends_of(window);
  const KeyRange kept = window.kept(first, last);
  for (size_t index = 0; index < pixels_; ++index) {
    // A key below the first wraps round, so one comparison tests both ends.
    if (keys_[index] - kept.first > kept.last - kept.first) clear_term(terms, index);
  }
}

}  // namespace ringsum::cpu
