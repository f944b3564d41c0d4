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
    : plan_(plan), kernel_(kernel), raw_(plan.pixels() + segment_bytes) {}

bool RowImage::build(const Batch& batch, const RowFrames& frames) {
  is_sum_ = batch.kind().adds_frames;
  if (is_sum_) {
    add_frames(batch, frames);
  } else {
    decode_single(batch, frames.first);
  }
  return std::ranges::all_of(
      batch.outcomes.subspan(frames.first, frames.end - frames.first),
      [](const FrameOutcome& outcome) { return outcome.status == FrameStatus::integrated; });
}

void RowImage::decode_single(const Batch& batch, int64_t index) {
  std::optional<EncodedFrame> frame = open_frame(plan_.pixels(), batch, index);
  if (!frame) return;
  lane_.start({plan_.pixels(), plan_.active.data(), plan_.pixel_rules}, kernel_, std::move(*frame),
              batch.outcomes[index]);
  for (int64_t at = 0; at < plan_.pixels(); at += segment_pixels(lane_.type())) {
    lane_.advance(scratch_);
    lane_.take_floats(&raw_[at]);
  }
  for (const PixelWord word : lane_.invalid()) {
    for_each_pixel(word, [&](int64_t pixel) { raw_[pixel] = no_value; });
  }
  lane_.finish();
}

void RowImage::add_frames(const Batch& batch, const RowFrames& frames) {
  const int64_t pixels = plan_.pixels();
  if (!adder_) {
    shares_ = Buffer<Share>(pixels);
    adder_.emplace(FrameRules{pixels, plan_.active.data(), plan_.pixel_rules}, kernel_,
                   PixelTotal::sum);
  }
  const int64_t count = frames.end - frames.first;
  const std::vector<int64_t> exposures =
      in_whole_units(batch.exposures.subspan(frames.first, count));
  adder_->add({count, [&](int64_t frame) { return batch.open_frame(frames.first + frame); },
               [&](int64_t frame, FrameOutcome& outcome) {
                 batch.outcomes[frames.first + frame] = std::move(outcome);
               },
               batch.threads, exposures});

  AddedPixels& added = adder_->image;
  float* const raw = raw_.data();
  double* const sums = added.values.data();
  for (int64_t pixel = 0; pixel < pixels; ++pixel)
    raw[pixel] = float(std::exchange(sums[pixel], 0));
  const int64_t exposure = std::reduce(exposures.begin(), exposures.end());
  Share* const shares = shares_.data();
  int32_t* const counts = added.counts.data();
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    shares[pixel] = {float(count), 1};
    if (counts[pixel] == 0) continue;
    const int64_t valid = count + std::exchange(counts[pixel], 0);
    const int64_t lost = std::exchange(added.lost_exposure[pixel], 0);
    shares[pixel] = {float(valid), float(double(exposure - lost) / double(exposure))};
    if (valid == 0) raw[pixel] = no_value;
  }
}

}  // namespace ringsum::cpu
