// One tile of up to 16 frames, decoded into records that are as narrow as its values allow.
#pragma once

#include <cstdint>
#include <span>

#include "common/buffer.hpp"
#include "engine/cpu/frame_lane.hpp"

namespace ringsum::cpu {

class LaneTile {
 public:
  explicit LaneTile(const Kernel& kernel);

  // Decodes the frames' next pixels, `first` to `end`. The frames agree in type and encoding.
  // Unless `wanted` they are only checked for damage, and the records mean nothing.
  Records decode(std::span<FrameLane> frames, int64_t first, int64_t end, bool wanted);

 private:
  void add_planes(std::span<FrameLane> frames, int64_t first, size_t at, bool wanted);
  void add_values(std::span<FrameLane> frames, int64_t first, size_t at, bool wanted);
  void make_room(int bits, size_t pixels_done);

  const Kernel& kernel_;
  Buffer<SegmentScratch> scratch_;
  Buffer<uint16_t> low_;
  Buffer<uint16_t> high_;
  int record_bits_ = 8;
  int needed_bits_ = 0;  // by the tile so far
};

}  // namespace ringsum::cpu
