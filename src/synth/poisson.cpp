#include "synth/poisson.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace ringsum {

ExpectedCounts round_to_levels(const std::vector<float>& means) {
  constexpr double log_step = 0.002;
  const double least = *std::min_element(means.begin(), means.end());
  ExpectedCounts expected;
  expected.level_of_pixel.reserve(means.size());
  for (float mean : means) {
    const auto level = static_cast<uint16_t>(std::lround(std::log(mean / least) / log_step));
    expected.level_of_pixel.push_back(level);
    while (expected.levels.size() <= level) {
      expected.levels.push_back(least * std::exp(log_step * expected.levels.size()));
    }
  }
  return expected;
}

PoissonTable::PoissonTable(double mean) {
  // Each tail beyond this holds less than the 2^-32 that a draw can tell.
  const double reach = 7 * std::sqrt(mean) + 8;
  lowest_count_ = static_cast<uint32_t>(std::max(mean - reach, 0.0));
  const auto highest_count = static_cast<uint32_t>(mean + reach);

  std::vector<double> cumulative;
  double weight = 1;
  double total = 0;
  for (uint32_t count = lowest_count_; count <= highest_count; ++count) {
    total += weight;
    cumulative.push_back(total);
    weight *= mean / (count + 1);
  }
  last_uniform_.reserve(cumulative.size());
  for (double sum : cumulative) {
    last_uniform_.push_back(
        static_cast<uint32_t>(sum / total * std::numeric_limits<uint32_t>::max()));
  }
  uint16_t index = 0;
  for (uint32_t top = 0; top < start_of_search_.size(); ++top) {
    while (top << 24 > last_uniform_[index]) ++index;
    start_of_search_[top] = index;
  }
}

}  // namespace ringsum
