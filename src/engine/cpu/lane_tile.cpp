#include "engine/cpu/lane_tile.hpp"

#include <algorithm>
#include <array>

namespace ringsum::cpu {

LaneTile::LaneTile(const Kernel& kernel) : kernel_(kernel) {}

std::optional<Records> LaneTile::decode(std::span<FrameLane> frames, int64_t first, int64_t end,
                                        bool wanted, LitTile& lit) {
  const PixelType type = frames[0].type();
  const size_t pixels = add_segments(frames, first, end, wanted, &lit);
  if (bits_ == 0) return std::nullopt;
  if (low_written_ > 0 || type == PixelType::float32) return as_halves(type, pixels);
  return Records{bit_records_.data(), nullptr, 1, type, true};
}

Records LaneTile::decode_whole(std::span<FrameLane> frames, int64_t first, int64_t end) {
  return as_halves(frames[0].type(), add_segments(frames, first, end, true, nullptr));
}

size_t LaneTile::add_segments(std::span<FrameLane> frames, int64_t first, int64_t end, bool wanted,
                              LitTile* lit) {
  bits_ = 0;
  low_written_ = high_written_ = 0;
  // Stale floats in the other lanes could be subnormal, and slow.
  const bool may_skip = lit != nullptr && frames[0].type() != PixelType::float32;
  used_lanes_ = may_skip && frames.size() <= few_lanes ? few_lanes : lanes;
  size_t at = 0;
  for (; first + int64_t(at) < end; at += segment_pixels(frames[0].type())) {
    if (frames[0].encoding() == Encoding::raw) {
      add_values(frames, at, wanted);
    } else {
      add_planes(frames, first, at, lit);
    }
  }
  return at;
}

Records LaneTile::as_halves(PixelType type, size_t pixels) {
  const int bits = type == PixelType::float32 ? 32 : std::max(bits_, 1);
  open_low(pixels, 0);
  if (bits > 16) open_high(pixels, 0);
  return {low_.data(), high_.data(), bits, type, false, used_lanes_};
}

void LaneTile::add_planes(std::span<FrameLane> frames, int64_t first, size_t at, LitTile* lit) {
  const PixelType type = frames[0].type();
  const size_t pixels = segment_pixels(type);
  std::array<Planes, lanes> planes{};
  planes.fill(empty_planes());
  int bits = 0;
  SegmentScratch* const scratch = &scratch_[frames.size() < lanes ? lanes : 0];
  advance_together(kernel_, frames, scratch, [&](size_t lane) {
    FrameLane& frame = frames[lane];
    if (lit != nullptr) lit->take(frame, lane, first + at);
    planes[lane] = frame.planes();
    bits = std::max(bits, frame.bits());
  });
  bits_ = std::max(bits_, bits);
  if (bits == 0) {
    std::fill_n(&bit_records_[at], pixels, 0);
  } else if (bits == 1 && lit != nullptr && kernel_.planes_to_bit_records != nullptr) {
    kernel_.planes_to_bit_records(planes.data(), type, &bit_records_[at]);
  } else {
    kernel_.planes_to_records(planes.data(), type, 0, std::min(bits, 16), used_lanes_,
                              open_low(at, pixels));
  }
  if (bits > 16)
    kernel_.planes_to_records(planes.data(), type, 16, bits, used_lanes_, open_high(at, pixels));
}

void LaneTile::add_values(std::span<FrameLane> frames, size_t at, bool wanted) {
  alignas(64) static constexpr uint16_t no_halves[segment_bytes] = {};
  std::array<const uint16_t*, lanes> lows{};
  std::array<const uint16_t*, lanes> highs{};
  lows.fill(no_halves);
  highs.fill(no_halves);
  int bits = 0;
  for (size_t lane = 0; lane < frames.size(); ++lane) {
    FrameLane& frame = frames[lane];
    frame.advance(scratch_[0]);
    const Halves& halves = frame.take_halves();
    lows[lane] = halves.low;
    if (halves.wide) highs[lane] = halves.high;
    bits = std::max(bits, halves.wide ? 32 : 16);
  }
  if (!wanted) return;

  bits_ = std::max(bits_, bits);
  const size_t pixels = segment_pixels(frames[0].type());
  kernel_.halves_to_records(lows.data(), pixels, open_low(at, pixels));
  if (bits > 16) kernel_.halves_to_records(highs.data(), pixels, open_high(at, pixels));
}

uint16_t* LaneTile::open_low(size_t at, size_t pixels) {
  using Record = std::array<uint16_t, lanes>;
  static constexpr Record lane_bits = [] {
    Record each{};
    for (int lane = 0; lane < lanes; ++lane) each[lane] = uint16_t(1U << lane);
    return each;
  }();
  for (size_t pixel = low_written_; pixel < at; ++pixel) {
    const uint16_t bits = bit_records_[pixel];
    Record record;
    for (int lane = 0; lane < lanes; ++lane) record[lane] = (bits & lane_bits[lane]) != 0;
    std::ranges::copy(record, &low_[pixel * lanes]);
  }
  low_written_ = at + pixels;
  return low_.data() + at * lanes;
}

uint16_t* LaneTile::open_high(size_t at, size_t pixels) {
  uint16_t* const place = high_.data() + at * lanes;
  std::fill(high_.data() + high_written_ * lanes, place, 0);
  high_written_ = at + pixels;
  return place;
}

}  // namespace ringsum::cpu
