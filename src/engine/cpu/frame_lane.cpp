#include "engine/cpu/frame_lane.hpp"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "engine/batch_rows.hpp"

namespace ringsum::cpu {

namespace {

// Pixel by pixel is the quicker way up to about this share of lit pixels.
constexpr double most_lit_share = 0.0015;
constexpr double lit_allowed_at_first = 256;

}  // namespace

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

void FrameLane::start(const FrameRules& rules, const Kernel& kernel, EncodedFrame frame,
                      FrameOutcome& outcome) {
  active_ = rules.active;
  kernel_ = &kernel;
  outcome_ = &outcome;
  validity_ = make_validity(frame.format, rules.values);
  encoding_ = frame.encoding;
  kept_bits_ = encoding_ == Encoding::raw ? all_kept : 0;
  lit_allowed_ = lit_allowed_at_first;
  halves_ = {low_, high_, false};
  first_pixel_ = -int64_t(segment_pixels(type()));
  has_top_bit_ = false;
  ahead_count_ = ahead_used_ = 0;
  invalid_.clear();
  attempt([&] { decoder_.start(std::move(frame), rules.pixels); });
}

// A file that changed is the better explanation of any damage, so this failure replaces others.
void FrameLane::finish() {
  try {
    decoder_.finish();
  } catch (const FrameError& error) {
    *outcome_ = {error.status(), 0, error.what()};
  }
}

void FrameLane::expand_ahead(const Kernel& kernel, std::span<FrameLane> frames,
                             SegmentScratch* scratch) {
  for (const FrameLane& frame : frames) {
    if (frame.ahead_used_ < frame.ahead_count_) return;
  }
  const size_t share = lanes / frames.size();
  std::array<StoredBlock, lanes> blocks{};
  size_t taken = 0;
  for (size_t lane = 0; lane < frames.size(); ++lane) {
    FrameLane& frame = frames[lane];
    frame.ahead_ = scratch + lane * share;
    frame.ahead_count_ = frame.ahead_used_ = 0;
    frame.attempt(
        [&] { frame.ahead_count_ = frame.decoder_.take_blocks(&blocks[lane * share], share); });
    taken += frame.ahead_count_;
  }
  if (taken == 0) return;
  std::array<size_t, lanes> written{};
  kernel.expand_lz4_lanes(blocks.data(), segment_pixels(frames[0].type()) / 8, scratch,
                          written.data());
  for (size_t lane = 0; lane < frames.size(); ++lane) {
    FrameLane& frame = frames[lane];
    frame.ahead_written_[0] = written[lane * share];
    for (size_t at = 1; at < share; ++at) frame.ahead_written_[at] = written[lane * share + at];
  }
}

void FrameLane::advance(SegmentScratch& scratch) {
  begin_segment();
  if (ahead_used_ < ahead_count_) {
    const size_t at = ahead_used_++;
    if (attempt([&] { planes_ = decoder_.accept_block(ahead_[at], ahead_written_[at]); })) {
      screen_planes();
    }
  } else if (encoding_ == Encoding::raw) {
    attempt([&] { values_ = decoder_.read_values(scratch); });
  } else if (attempt([&] { planes_ = decoder_.read_planes(*kernel_, scratch); })) {
    screen_planes();
  }
}

int FrameLane::list_lit(LitPixel* out) {
  const int count = bits_ <= kept_bits_ ? 0 : kernel_->list_lit(planes_, screen_, kept_bits_, out);
  if (count != too_many_lit) bits_ = std::min(bits_, kept_bits_);
  if (bits_ == 0) planes_ = empty_planes();
  const auto pixels = double(segment_pixels(type()));
  lit_allowed_ +=
      most_lit_share * pixels - (count == too_many_lit ? pixels / listed_one_in : count);
  if (lit_allowed_ <= 0) {
    const bool one_bit_pays =
        kernel_->planes_to_bit_records != nullptr && type() != PixelType::float32;
    kept_bits_ = one_bit_pays ? kept_bits_ + 1 : all_kept;
    lit_allowed_ = lit_allowed_at_first;
  }
  return count;
}

const Halves& FrameLane::take_halves() {
  if (values_ == nullptr) {
    kernel_->planes_to_halves(planes_, type(), bits_, halves_);
  } else {
    kernel_->values_to_halves(values_, screen_, halves_);
    note_invalid();
  }
  return halves_;
}

void FrameLane::take_floats(float* out) {
  if (values_ == nullptr) return kernel_->halves_to_floats(take_halves(), type(), out);
  kernel_->values_to_floats(values_, screen_, out);
  note_invalid();
}

void FrameLane::begin_segment() {
  first_pixel_ += int64_t(segment_pixels(type()));
  values_ = nullptr;
  planes_ = empty_planes();
  bits_ = 0;
  screen_ = {&validity_, active_ + first_pixel_ / 64, invalid_words_, 0, overloaded_words_, 0};
}

void FrameLane::screen_planes() {
  bits_ = kernel_->screen_planes(planes_, screen_);
  note_invalid();
}

void FrameLane::note_invalid() {
  has_top_bit_ |= bits_ == 32 || screen_.has_top_bit;
  for (const PixelWord word : std::span(screen_.invalid, screen_.invalid_words)) {
    invalid_.push_back({first_pixel_ / 64 + word.index, word.bits});
    outcome_->invalid_pixels += std::popcount(word.bits);
  }
  for (auto [index, bits] : std::span(screen_.overloaded, screen_.overloaded_words)) {
    for (; bits != 0 && outcome_->overloads < most_listed_overloads; bits &= bits - 1) {
      outcome_->add_overload(first_pixel_ + index * 64 + std::countr_zero(bits));
    }
    outcome_->overloads += std::popcount(bits);
  }
}

}  // namespace ringsum::cpu
