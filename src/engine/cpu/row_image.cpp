#include "engine/cpu/row_image.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

namespace ringsum::cpu {
namespace {

constexpr float no_value = std::numeric_limits<float>::quiet_NaN();

// In units of 2^-60 of them all.
std::vector<int64_t> in_whole_units(std::span<const double> exposures) {
  double all = 0;
  for (const double exposure : exposures) all += std::abs(exposure);
  std::vector<int64_t> units(exposures.size());
  std::ranges::transform(exposures, units.begin(),
                         [&](double exposure) { return std::llround(exposure / all * 0x1p60); });
  return units;
}

}  // namespace

RowImage::RowImage(const Plan& plan, const Kernel& kernel)
    : adder_({plan.pixels(), plan.active.data(), plan.pixel_rules}, kernel, PixelTotal::sum) {}

bool RowImage::build(const Batch& batch, const RowFrames& frames) {
  frames_ = frames.end - frames.first;
  const std::vector<int64_t> exposures =
      in_whole_units(batch.exposures.subspan(frames.first, frames_));
  exposure_ = std::reduce(exposures.begin(), exposures.end());
  bool is_whole = true;
  const auto open = [&](int64_t frame) { return batch.open_frame(frames.first + frame); };
  const auto report = [&](int64_t frame, FrameOutcome& outcome) {
    is_whole &= outcome.status == FrameStatus::integrated;
    batch.outcomes[frames.first + frame] = std::move(outcome);
  };
  adder_.add({frames_, open, report, batch.threads, exposures});
  if (!is_whole) {
    std::ranges::fill(adder_.image.values, 0);
    std::ranges::fill(adder_.image.counts, 0);
    std::ranges::fill(adder_.image.lost_exposure, 0);
  }
  return is_whole;
}

void RowImage::take(int64_t first, int64_t pixels, float* sums, float* frames, float* exposures) {
  double* const added = &adder_.image.values[first];
  int32_t* const counts = &adder_.image.counts[first];
  int32_t any_absent = 0;
  for (int64_t at = 0; at < pixels; ++at) {
    sums[at] = float(std::exchange(added[at], 0));
    any_absent |= counts[at];
  }
  std::fill_n(frames, pixels, float(frames_));
  std::fill_n(exposures, pixels, 1);
  for (int64_t at = 0; any_absent != 0 && at < pixels; ++at) {
    if (counts[at] == 0) continue;
    const int64_t valid = frames_ + std::exchange(counts[at], 0);
    const int64_t lost = std::exchange(adder_.image.lost_exposure[first + at], 0);
    frames[at] = float(valid);
    exposures[at] = float(double(exposure_ - lost) / double(exposure_));
    if (valid == 0) sums[at] = no_value;
  }
}

}  // namespace ringsum::cpu
