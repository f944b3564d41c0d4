#include "engine/cpu/frame_image.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

namespace ringsum::cpu {
namespace {

// For each thread's image and gathered bin, unless a single frame needs more. That is 8 frames of
// counts up to 6 million pixels, and 4 up to 13 million.
constexpr size_t most_image_bytes = size_t{100} << 20;

constexpr float invalid_float = std::numeric_limits<float>::quiet_NaN();

// Marks the invalid pixels of the segment that was taken last.
template <class T>
void mark_invalid(const FrameLane& lane, int64_t first_pixel, T* values, T mark) {
  const PixelSet& invalid = lane.invalid();
  for (auto word = invalid.rbegin(); word != invalid.rend() && word->index * 64 >= first_pixel;
       ++word) {
    for_each_pixel(*word, [&](int64_t pixel) { values[pixel - first_pixel] = mark; });
  }
}

}  // namespace

FrameImage::FrameImage(const Plan& plan, const ImageWeights& weights, const Kernel& kernel)
    : plan_(plan), weights_(weights), kernel_(kernel) {
  // A word holds two frames, and each may have two arrays for the bin.
  const size_t word_bytes = sizeof(uint32_t) * (weights.records + 4 * weights.largest_bin);
  while (most_words_ > 1 && most_words_ * word_bytes > most_image_bytes) most_words_ /= 2;
}

size_t FrameImage::decode(const Batch& batch, std::span<const OpenedFrame> frames) {
  const auto first = [&](size_t most) { return frames.first(std::min(frames.size(), most)); };
  frames = first(batch.variances.empty() ? most_frames() : 1);
  if (frames.size() > 1 && !has_met_wide_ && frames[0].encoded.format.type != PixelType::float32) {
    if (decode_halves(batch, frames)) return frames.size();
    has_met_wide_ = true;
  }
  frames = first(most_words_);
  decode_floats(batch, frames);
  return frames.size();
}

template <class Take, class Write>
bool FrameImage::for_each_segment(const Batch& batch, std::span<const OpenedFrame> frames,
                                  Take take, Write write) {
  const std::span<FrameLane> used = start_lanes(plan_, kernel_, batch, frames, lanes_);
  const size_t step = segment_pixels(used[0].type());
  bool goes_on = true;
  for (int64_t at = 0; goes_on && at < plan_.pixels(); at += int64_t(step)) {
    advance_together(kernel_, used, scratch_.data(), [&](size_t line) { take(line, at); });
    goes_on = write(at, step);
  }
  for (FrameLane& lane : used) lane.finish();
  kernel_.bins->finish_image();
  return goes_on;
}

// Gives up at the first value that no half holds.
bool FrameImage::decode_halves(const Batch& batch, std::span<const OpenedFrame> frames) {
  lay_out(frames.size(), true);
  std::array<const void*, most_lines> lines{};
  lines.fill(floats_.data());  // for those without a frame
  bool fits = true;
  const auto take = [&](size_t line, int64_t first_pixel) {
    FrameLane& lane = lanes_[line];
    const Halves& halves = lane.take_halves();
    const bool may_be_full = lane.encoding() == Encoding::raw || lane.bits() >= 16;
    fits = fits && !halves.wide &&
           !(may_be_full &&
             kernel_.bins->holds_invalid_half(halves.low, &plan_.active[first_pixel / 64],
                                              segment_pixels(lane.type())));
    mark_invalid(lane, first_pixel, halves.low, invalid_half);
    lines[line] = halves.low;
  };
  return for_each_segment(batch, frames, take, [&](int64_t first_pixel, size_t pixels) {
    kernel_.bins->write_chunks(lines.data(), layout_, &weights_.slots[first_pixel / chunk_pixels],
                               pixels / chunk_pixels, words_.data());
    return fits;
  });
}

void FrameImage::decode_floats(const Batch& batch, std::span<const OpenedFrame> frames) {
  lay_out(batch.variances.empty() ? frames.size() : variance_line + 1, false);
  const auto take = [&](size_t line, int64_t first_pixel) {
    lanes_[line].take_floats(floats(line));
    mark_invalid(lanes_[line], first_pixel, floats(line), invalid_float);
  };
  for_each_segment(batch, frames, take, [&](int64_t first_pixel, size_t pixels) {
    take_variances(batch, frames[0].index, first_pixel, pixels);
    write_floats(first_pixel, pixels);
    return true;
  });
}

bool FrameImage::add_up(const Batch& batch, int64_t row) {
  if (!sum_) sum_.emplace(plan_, kernel_);
  if (!sum_->build(batch, row_frames(batch, row))) return false;
  lay_out(exposure_line + 1, false);
  constexpr int64_t step = 1024;
  for (int64_t first = 0; first < plan_.pixels(); first += step) {
    const int64_t pixels = std::min(step, plan_.pixels() - first);
    sum_->take(first, pixels, floats(raw_line), floats(frames_line), floats(exposure_line));
    take_variances(batch, row, first, step);
    write_floats(first, step);
  }
  kernel_.bins->finish_image();
  return true;
}

void FrameImage::lay_out(size_t lines, bool has_halves) {
  layout_ = {std::bit_ceil(has_halves ? (lines + 1) / 2 : lines), has_halves};
  const size_t size = std::max<size_t>(weights_.records, 1) * layout_.words;
  if (words_.size() >= size) return;
  words_ = {};  // so that both are never held
  words_ = Buffer<uint32_t>(size);
}

void FrameImage::take_variances(const Batch& batch, int64_t row, int64_t first_pixel,
                                size_t pixels) {
  if (batch.variances.empty()) return;
  const float* const given = &batch.variances[row * plan_.pixels() + first_pixel];
  float* const raw = floats(raw_line);
  float* const variances = floats(variance_line);
  const auto end = std::min<int64_t>(int64_t(pixels), plan_.pixels() - first_pixel);
  for (int64_t at = 0; at < end; ++at) {
    const float value = raw[at];
    raw[at] = given[at] >= 0 ? value : invalid_float;
    variances[at] = given[at] >= 0 ? given[at] : 0;
  }
}

void FrameImage::write_floats(int64_t first_pixel, size_t pixels) {
  const void* const lines[] = {floats(0), floats(1), floats(2), floats(3)};
  kernel_.bins->write_chunks(lines, layout_, &weights_.slots[first_pixel / chunk_pixels],
                             pixels / chunk_pixels, words_.data());
}

}  // namespace ringsum::cpu
