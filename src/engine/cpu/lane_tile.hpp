// One tile of up to 16 frames, decoded into records and lit pixels.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "common/buffer.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "engine/cpu/lit_tile.hpp"

namespace ringsum::cpu {

class LaneTile {
 public:
  explicit LaneTile(const Kernel& kernel);

  // Decodes the frames' next pixels, `first` to `end`. The frames agree in type and encoding. The
  // pixels that `lit` takes are 0 in the records. If that leaves nothing, there may be no
  // records. Unless `wanted`, the pixels are only checked for damage. One full group of frames can
  // take turns with another group.
  std::optional<Records> decode(std::span<FrameLane> frames, int64_t first, int64_t end,
                                bool wanted, LitTile& lit);
  // Every pixel, as halves: nothing is listed, and there are no bit records.
  Records decode_whole(std::span<FrameLane> frames, int64_t first, int64_t end);

 private:
  // Returns the number of pixels, in whole segments.
  size_t add_segments(std::span<FrameLane> frames, int64_t first, int64_t end, bool wanted,
                      LitTile* lit);
  Records as_halves(PixelType type, size_t pixels);
  void add_planes(std::span<FrameLane> frames, int64_t first, size_t at, LitTile* lit);
  void add_values(std::span<FrameLane> frames, size_t at, bool wanted);

  // Where to write `pixels` records from `at` on. Those before it that are missing are filled in.
  uint16_t* open_low(size_t at, size_t pixels);
  uint16_t* open_high(size_t at, size_t pixels);

  const Kernel& kernel_;
  // Few frames leave segments here between tiles, so they have the second half to themselves.
  Buffer<SegmentScratch> scratch_{2 * size_t{lanes}};
  // A segment of at most one bit goes here first, as that may be all that the tile needs.
  Buffer<uint16_t> bit_records_{most_tile_pixels};
  Buffer<uint16_t> low_{most_tile_pixels * lanes};
  Buffer<uint16_t> high_{most_tile_pixels * lanes};
  size_t low_written_ = 0;  // pixels
  size_t high_written_ = 0;
  int used_lanes_ = lanes;
  int bits_ = 0;  // that the tile needs so far
};

}  // namespace ringsum::cpu
