// A batch's frames in groups that can be decoded side by side.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "engine/batch_rows.hpp"
#include "engine/cpu/frame_lane.hpp"

namespace ringsum::cpu {

struct OpenedFrame {
  int64_t index;  // in the batch
  EncodedFrame encoded;
};

// Calls take(frames) for those that can be opened, in order. A group agrees in type and encoding.
template <class Take>
void for_each_group(const Plan& plan, const Batch& batch, size_t most_frames, Take take) {
  std::vector<OpenedFrame> group;
  size_t held_bytes = 0;
  const auto end_group = [&] {
    if (!group.empty()) take(std::span<const OpenedFrame>(group));
    group.clear();
    held_bytes = 0;
  };
  for (int64_t index = 0; index < std::ssize(batch.outcomes); ++index) {
    std::optional<EncodedFrame> frame = open_frame(plan.pixels(), batch, index);
    if (!frame) continue;
    if (!group.empty() && (frame->format.type != group[0].encoded.format.type ||
                           frame->encoding != group[0].encoded.encoding)) {
      end_group();
    }
    held_bytes += frame->bytes->held_bytes();
    group.push_back({index, std::move(*frame)});
    if (group.size() == most_frames || held_bytes >= most_held_bytes) end_group();
  }
  end_group();
}

// Gives each frame a lane, from its first pixel and with a fresh outcome.
inline std::span<FrameLane> start_lanes(const Plan& plan, const Kernel& kernel, const Batch& batch,
                                        std::span<const OpenedFrame> frames,
                                        std::vector<FrameLane>& all) {
  if (all.size() < frames.size()) all = std::vector<FrameLane>(frames.size());
  for (size_t lane = 0; lane < frames.size(); ++lane) {
    FrameOutcome& outcome = batch.outcomes[frames[lane].index] = {FrameStatus::integrated, 0, {}};
    all[lane].start({plan.pixels(), plan.active.data(), plan.pixel_rules}, kernel,
                    frames[lane].encoded, outcome);
  }
  return {all.data(), frames.size()};
}

}  // namespace ringsum::cpu
