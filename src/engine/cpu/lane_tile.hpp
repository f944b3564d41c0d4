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
  // segments that `lit` takes are 0 in the records. If that leaves nothing, there may be no
  // records. Unless `wanted`, the pixels are only checked for damage.
  std::optional<Records> decode(std::span<FrameLane> frames, int64_t first, int64_t end,
                                bool wanted, LitTile& lit);

 private:
  void add_planes(std::span<FrameLane> frames, int64_t first, size_t at, LitTile& lit);
  void add_values(std::span<FrameLane> frames, size_t at, bool wanted);

  // One half of each value. Segments that were skipped are filled with zeros only if need be.
  struct HalfRecords {
    uint16_t* open(size_t at, size_t pixels);

    Buffer<uint16_t> halves{tile_pixels * lanes};
    size_t pixels_written = 0;
  };

  const Kernel& kernel_;
  Buffer<SegmentScratch> scratch_{lanes};
  HalfRecords low_;
  HalfRecords high_;
  int bits_ = 0;  // that the tile needs so far
};

}  // namespace ringsum::cpu
