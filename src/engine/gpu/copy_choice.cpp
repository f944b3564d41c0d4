#include "engine/gpu/copy_choice.hpp"

#include <array>

namespace ringsum::gpu {
namespace {

// In this order a steady drift favours neither.
constexpr std::array direct_in_trial = {true, false, false, true};
constexpr int trials = direct_in_trial.size();
constexpr double seconds_to_start_up = 0.1;
// The copies that are queued when the way changes would count for the wrong one.
constexpr double seconds_to_settle = 0.01;
constexpr double seconds_of_a_trial = 0.04;
constexpr double seconds_between_trials = 3;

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
    direct_lead_ /= 2;  // earlier trials still count a little, against noise
    phase_ = 0;
  } else if (seconds < 2 * seconds_of_a_trial) {  // or it held a pause, and is repeated
    direct_lead_ += (is_direct() ? bytes_ : -bytes_) / (seconds - seconds_to_settle);
    ++phase_;
  }
  phase_start_ = now;
  bytes_ = 0;
  is_direct_ = phase_ < trials ? direct_in_trial[phase_] : direct_lead_ >= 0;
}

}  // namespace ringsum::gpu
