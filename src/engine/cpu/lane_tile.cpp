#include "engine/cpu/lane_tile.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace ringsum::cpu {

LaneTile::LaneTile(const Kernel& kernel)
    : kernel_(kernel), scratch_(lanes), low_(tile_pixels * lanes), high_(tile_pixels * lanes) {}

Records LaneTile::decode(std::span<FrameLane> frames, int64_t first, int64_t end, bool wanted) {
  const PixelType type = frames[0].type();
  // Widening bytes costs time, so a tile starts with halves if the one before needed them.
  record_bits_ = type == PixelType::float32 ? 32 : std::exchange(needed_bits_, 0) > 8 ? 16 : 8;
  for (size_t at = 0; first + int64_t(at) < end; at += segment_pixels(type)) {
    if (frames[0].encoding() == Encoding::raw) {
      add_values(frames, first, at, wanted);
    } else {
      add_planes(frames, first, at, wanted);
    }
  }
  return {low_.data(), high_.data(), record_bits_, type};
}

void LaneTile::add_planes(std::span<FrameLane> frames, int64_t first, size_t at, bool wanted) {
  const PixelType type = frames[0].type();
  std::array<StoredBlock, lanes> blocks{};
  for (size_t lane = 0; lane < frames.size(); ++lane) blocks[lane] = frames[lane].next_block();
  std::array<size_t, lanes> written{};
  kernel_.expand_lz4_lanes(blocks.data(), segment_pixels(type) / 8, scratch_.data(),
                           written.data());

  std::array<Planes, lanes> planes{};
  planes.fill(empty_planes());
  int bits = 0;
  for (size_t lane = 0; lane < frames.size(); ++lane) {
    const auto expanded = blocks[lane].bytes ? std::optional(written[lane]) : std::nullopt;
    planes[lane] = frames[lane].next_planes(kernel_, first + at, scratch_[lane], expanded, bits);
  }
  if (!wanted) return;

  make_room(bits, at);
  const int low_bits = std::min(record_bits_, 16);
  kernel_.planes_to_records(planes.data(), type, 0, std::min(bits, 16), low_bits,
                            &low_[at * lanes * low_bits / 16]);
  if (record_bits_ < 32) return;
  kernel_.planes_to_records(planes.data(), type, 16, std::max(bits, 16), 16, &high_[at * lanes]);
}

void LaneTile::add_values(std::span<FrameLane> frames, int64_t first, size_t at, bool wanted) {
  alignas(64) static constexpr uint16_t no_halves[segment_bytes] = {};
  std::array<const uint16_t*, lanes> lows{};
  std::array<const uint16_t*, lanes> highs{};
  lows.fill(no_halves);
  highs.fill(no_halves);
  bool wide = false;
  for (size_t lane = 0; lane < frames.size(); ++lane) {
    const Halves& halves = frames[lane].next_halves(kernel_, first + at, scratch_[0]);
    lows[lane] = halves.low;
    if (halves.wide) highs[lane] = halves.high;
    wide |= halves.wide;
  }
  if (!wanted) return;

  make_room(wide ? 32 : 16, at);
  const size_t pixels = segment_pixels(frames[0].type());
  kernel_.halves_to_records(lows.data(), pixels, &low_[at * lanes]);
  if (record_bits_ == 32) kernel_.halves_to_records(highs.data(), pixels, &high_[at * lanes]);
}

// Widens the records written so far, if values of `bits` bits would not fit beside them.
void LaneTile::make_room(int bits, size_t pixels_done) {
  needed_bits_ = std::max(needed_bits_, bits);
  if (bits > 8 && record_bits_ == 8) {
    // The upper halves are not in use yet.
    auto* const bytes = reinterpret_cast<uint8_t*>(high_.data());
    std::memcpy(bytes, low_.data(), pixels_done * lanes);
    std::copy_n(bytes, pixels_done * lanes, low_.data());
    record_bits_ = 16;
  }
  if (bits > 16 && record_bits_ == 16) {
    std::fill_n(high_.data(), pixels_done * lanes, 0);
    record_bits_ = 32;
  }
}

}  // namespace ringsum::cpu
