#include "engine/cpu/row_image.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace ringsum::cpu {
namespace {

constexpr float no_value = std::numeric_limits<float>::quiet_NaN();

}  // namespace

RowImage::RowImage(const Plan& plan, const Kernel& kernel)
    : plan_(plan), kernel_(kernel), raw_(plan.pixels() + segment_bytes) {}

bool RowImage::build(const Batch& batch, const RowFrames& frames) {
  is_sum_ = batch.kind().adds_frames;
  if (is_sum_ && sums_.empty()) {
    shares_ = Buffer<Share>(plan_.pixels());
    absences_ = Buffer<Absence>(plan_.pixels());
    is_absent_ = Buffer<uint64_t>(plan_.active.size());
    sums_ = Buffer<double>(raw_.size());
  }
  bool whole = true;
  for (int64_t index = frames.first; index < frames.end; ++index) {
    if (std::optional<EncodedFrame> frame = open_frame(plan_.pixels(), batch, index)) {
      lane_.start({plan_.pixels(), plan_.active.data(), plan_.pixel_rules}, kernel_,
                  std::move(*frame), batch.outcomes[index]);
      if (is_sum_) {
        add_frame(batch.exposures[index]);
      } else {
        decode_single();
      }
      lane_.finish();
    }
    whole &= batch.outcomes[index].status == FrameStatus::integrated;
  }
  if (is_sum_) finish_sum(frames);
  return whole;
}

void RowImage::decode_single() {
  for (int64_t at = 0; at < plan_.pixels(); at += segment_pixels(lane_.type())) {
    lane_.advance(scratch_);
    lane_.take_floats(&raw_[at]);
  }
  for (const PixelWord word : lane_.invalid()) {
    for_each_pixel(word, [&](int64_t pixel) { raw_[pixel] = no_value; });
  }
}

void RowImage::add_frame(double exposure) {
  const size_t step = segment_pixels(lane_.type());
  float* const values = raw_.data();  // free until the sum is finished
  for (int64_t at = 0; at < plan_.pixels(); at += step) {
    lane_.advance(scratch_);
    lane_.take_floats(values);
    double* const sums = &sums_[at];
    for (size_t index = 0; index < step; ++index) sums[index] += values[index];
  }
  for (const PixelWord word : lane_.invalid()) {
    is_absent_[word.index] |= word.bits;
    for_each_pixel(word, [&](int64_t pixel) {
      absences_[pixel].frames += 1;
      absences_[pixel].exposure += exposure;
    });
  }
}

void RowImage::finish_sum(const RowFrames& frames) {
  const auto count = double(frames.end - frames.first);
  for (int64_t pixel = 0; pixel < plan_.pixels(); ++pixel) {
    raw_[pixel] = float(std::exchange(sums_[pixel], 0));
  }
  std::fill(shares_.begin(), shares_.end(), Share{float(count), 1});
  for (int64_t word = 0; word < std::ssize(is_absent_); ++word) {
    for_each_pixel({word, std::exchange(is_absent_[word], 0)}, [&](int64_t pixel) {
      const Absence absence = std::exchange(absences_[pixel], {});
      shares_[pixel] = {float(count - absence.frames),
                        float((frames.exposure - absence.exposure) / frames.exposure)};
      if (absence.frames == count) raw_[pixel] = no_value;
    });
  }
}

}  // namespace ringsum::cpu
