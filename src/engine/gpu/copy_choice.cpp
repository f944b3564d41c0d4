#include "engine/gpu/copy_choice.hpp"

#include <algorithm>

namespace ringsum::gpu {
namespace {

// In this order a steady drift favours none.
constexpr std::array way_in_trial = {0, 1, 2, 2, 1, 0};
constexpr int trials = way_in_trial.size();
constexpr double seconds_to_start_up = 0.1;
// The copies that are queued when the way changes would count for the wrong one.
constexpr double seconds_to_settle = 0.01;
constexpr double seconds_of_a_trial = 0.04;
constexpr double seconds_between_trials = 5;

}  // namespace

void CopyChoice::count(size_t bytes, double now) {
  const std::scoped_lock lock(mutex_);
  if (phase_start_ < 0) phase_start_ = now;
  const bool is_trial = phase_ >= 0 && phase_ < trials;
  const double seconds = now - phase_start_;
  if (seconds > seconds_to_settle) bytes_ += double(bytes);
  const double pause = phase_ < 0 ? seconds_to_start_up : seconds_between_trials;
  if (seconds < (is_trial ? seconds_of_a_trial : pause)) return;

  if (!is_trial) {
    for (double& rate : rates_) rate /= 2;  // earlier trials still count a little, against noise
    phase_ = 0;
  } else if (seconds < 2 * seconds_of_a_trial) {  // or it held a pause, and is repeated
    rates_[way_in_trial[phase_]] += bytes_ / (seconds - seconds_to_settle);
    ++phase_;
  }
  phase_start_ = now;
  bytes_ = 0;
  const auto best = int(std::ranges::max_element(rates_) - rates_.begin());
  way_ = CopyWay(phase_ < trials ? way_in_trial[phase_] : best);
}

}  // namespace ringsum::gpu
