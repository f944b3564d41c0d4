#include "engine/cpu/frame_lane.hpp"

#include <bit>
#include <span>
#include <utility>

#include "engine/batch_rows.hpp"

namespace ringsum::cpu {

Planes empty_planes() {
  alignas(64) static uint8_t plane[segment_bytes / 8];
  return {plane, 1};
}

template <class Action>
bool FrameLane::attempt(Action action) {
  if (outcome_->status != FrameStatus::integrated) return false;
  try {
    action();
    return true;
  } catch (const FrameError& error) {
    record_failure(*outcome_, error);
    return false;
  }
}

void FrameLane::start(const Plan& plan, EncodedFrame frame, FrameOutcome& outcome) {
  plan_ = &plan;
  outcome_ = &outcome;
  validity_ = make_validity(plan.recipe, frame.format);
  encoding_ = frame.encoding;
  halves_ = {low_, high_, false};
  invalid_.clear();
  attempt([&] { reader_.start(std::move(frame), plan.pixels()); });
}

StoredBlock FrameLane::next_block() {
  StoredBlock block{};
  attempt([&] {
    if (reader_.next_is_one_block()) block = reader_.take_block();
  });
  return block;
}

Planes FrameLane::next_planes(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch,
                              std::optional<size_t> written, int& bits) {
  Planes planes{};
  const bool whole = attempt([&] {
    planes =
        written ? reader_.accept_block(scratch, *written) : reader_.read_planes(kernel, scratch);
  });
  if (!whole) return empty_planes();
  Screen screen = screen_at(first_pixel);
  bits = kernel.screen_planes(planes, screen, bits);
  note_invalid(screen, first_pixel);
  return planes;
}

const Halves& FrameLane::next_halves(const Kernel& kernel, int64_t first_pixel,
                                     SegmentScratch& scratch) {
  const uint8_t* values = nullptr;
  if (encoding_ != Encoding::raw) {
    int bits = 0;
    const Planes planes = next_planes(kernel, first_pixel, scratch, std::nullopt, bits);
    kernel.planes_to_halves(planes, type(), bits, halves_);
  } else if (attempt([&] { values = reader_.read_values(scratch); })) {
    Screen screen = screen_at(first_pixel);
    kernel.values_to_halves(values, screen, halves_);
    note_invalid(screen, first_pixel);
  } else {
    kernel.planes_to_halves(empty_planes(), type(), 0, halves_);
  }
  return halves_;
}

void FrameLane::next_floats(const Kernel& kernel, int64_t first_pixel, SegmentScratch& scratch,
                            float* out) {
  const uint8_t* values = nullptr;
  if (encoding_ == Encoding::raw && attempt([&] { values = reader_.read_values(scratch); })) {
    Screen screen = screen_at(first_pixel);
    kernel.values_to_floats(values, screen, out);
    note_invalid(screen, first_pixel);
  } else {
    kernel.halves_to_floats(next_halves(kernel, first_pixel, scratch), type(), out);
  }
}

Screen FrameLane::screen_at(int64_t first_pixel) {
  return {&validity_, &plan_->active[first_pixel / 64], invalid_words_, 0};
}

void FrameLane::note_invalid(const Screen& screen, int64_t first_pixel) {
  for (const PixelWord word : std::span(screen.invalid, screen.invalid_words)) {
    invalid_.push_back({first_pixel / 64 + word.index, word.bits});
    outcome_->invalid_pixels += std::popcount(word.bits);
  }
}

}  // namespace ringsum::cpu
