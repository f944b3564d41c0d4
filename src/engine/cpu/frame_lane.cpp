#include "engine/cpu/frame_lane.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/batch_rows.hpp"

namespace ringsum::cpu {

void FrameLane::start(const Plan& plan, EncodedFrame frame, FrameOutcome& outcome) {
  plan_ = &plan;
  outcome_ = &outcome;
  validity_ = make_validity(plan.recipe, frame.format);
  order_ = SegmentReader::order(frame.encoding);
  halves_ = {low_, high_, invalid_bits_, false, false};
  invalid_.clear();
  try {
    reader_.start(std::move(frame), plan.pixels());
  } catch (const FrameError& error) {
    record_failure(outcome, error);
  }
}

const Halves& FrameLane::next(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch) {
  if (outcome_->status == FrameStatus::integrated) {
    try {
      reader_.read(kernel, validity_, &plan_->active[first_pixel / 64], scratch, halves_);
      if (halves_.has_invalid) note_invalid(first_pixel);
      return halves_;
    } catch (const FrameError& error) {
      record_failure(*outcome_, error);
    }
  }
  std::fill_n(low_, segment_pixels(type()), 0);
  halves_.wide = halves_.has_invalid = false;
  return halves_;
}

void FrameLane::next_floats(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch,
                            float* out) {
  kernel.to_floats(next(kernel, first_pixel, scratch), order_, type(), out);
}

void FrameLane::note_invalid(int64_t first_pixel) {
  const int64_t words = segment_pixels(type()) / 64;
  for (int64_t word = 0; word < words; ++word) {
    if (const uint64_t bits = invalid_bits_[word]) {
      invalid_.push_back({first_pixel / 64 + word, bits});
      outcome_->invalid_pixels += std::popcount(bits);
    }
  }
}

}  // namespace ringsum::cpu
