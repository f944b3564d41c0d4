#include "engine/cpu/lane_tile.hpp"

#include <algorithm>
#include <array>

namespace ringsum::cpu {

LaneTile::LaneTile(const Kernel& kernel) : kernel_(kernel) {}

std::optional<Records> LaneTile::decode(std::span<FrameLane> frames, int64_t first, int64_t end,
                                        bool wanted, LitTile& lit) {
  const PixelType type = frames[0].type();
  bits_ = 0;
  low_.pixels_written = high_.pixels_written = 0;
  size_t at = 0;
  for (; first + int64_t(at) < end; at += segment_pixels(type)) {
    if (frames[0].encoding() == Encoding::raw) {
      add_values(frames, at, wanted);
    } else {
      add_planes(frames, first, at, lit);
    }
  }
  if (bits_ == 0) return std::nullopt;
  if (type == PixelType::float32) bits_ = 32;
  low_.open(at, 0);
  if (bits_ > 16) high_.open(at, 0);
  return Records{low_.halves.data(), high_.halves.data(), bits_, type};
}

void LaneTile::add_planes(std::span<FrameLane> frames, int64_t first, size_t at, LitTile& lit) {
  const PixelType type = frames[0].type();
  const size_t pixels = segment_pixels(type);
  std::array<Planes, lanes> planes{};
  planes.fill(empty_planes());
  int bits = 0;
  advance_together(kernel_, frames, scratch_.data(), [&](size_t lane) {
    FrameLane& frame = frames[lane];
    if (lit.take(frame, lane, first + at)) return;
    planes[lane] = frame.planes();
    bits = std::max(bits, frame.bits());
  });
  if (bits == 0) return;

  bits_ = std::max(bits_, bits);
  kernel_.planes_to_records(planes.data(), type, 0, std::min(bits, 16), low_.open(at, pixels));
  if (bits > 16) kernel_.planes_to_records(planes.data(), type, 16, bits, high_.open(at, pixels));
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
  kernel_.halves_to_records(lows.data(), pixels, low_.open(at, pixels));
  if (bits > 16) kernel_.halves_to_records(highs.data(), pixels, high_.open(at, pixels));
}

// Where to write `pixels` records from `at` on.
uint16_t* LaneTile::HalfRecords::open(size_t at, size_t pixels) {
  uint16_t* const place = halves.data() + at * lanes;
  std::fill(halves.data() + pixels_written * lanes, place, 0);
  pixels_written = at + pixels;
  return place;
}

}  // namespace ringsum::cpu
