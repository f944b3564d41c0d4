// The image that one result row is made from: a frame, or the sum of several.
#pragma once

#include <cstdint>
#include <optional>

#include "common/buffer.hpp"
#include "engine/batch_rows.hpp"
#include "engine/cpu/frame_adder.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "engine/moments.hpp"

namespace ringsum::cpu {

class RowImage {
 public:
  RowImage(const Plan& plan, const Kernel& kernel);

  // Returns whether every frame could be read.
  bool build(const Batch& batch, const RowFrames& frames);

  // For each active pixel: its sum over the frames in which it is valid, or NaN if there are none.
  const float* raw() const { return raw_.data(); }

  // For each pixel; null unless the batch adds frames.
  const Share* shares() const { return is_sum_ ? shares_.data() : nullptr; }

 private:
  void decode_single(const Batch& batch, int64_t index);
  void add_frames(const Batch& batch, const RowFrames& frames);

  const Plan& plan_;
  const Kernel& kernel_;
  bool is_sum_ = false;
  FrameLane lane_;
  SegmentScratch scratch_{};
  Buffer<float> raw_;
  Buffer<Share> shares_;
  std::optional<FrameAdder> adder_;  // holds zeros between rows
};

}  // namespace ringsum::cpu
