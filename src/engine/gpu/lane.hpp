// One thread's way to a card: a queue, and the buffers that its work uses.
#pragma once

#include <algorithm>
#include <memory>

#include "engine/batch_rows.hpp"
#include "engine/gpu/reducer.hpp"
#include "engine/gpu/uploader.hpp"

namespace ringsum::gpu {

// A worker reads nothing while it waits for a batch's end, so batches are long. Its sums take up to
// 56 bytes for each bin of each row, which limits them for cakes.
inline int64_t rows_at_once(const Plan& plan) {
  const int64_t most = is_single_pass(plan.recipe) ? 128 : 16;
  const int64_t rows = std::min(most, (int64_t{1} << 21) / plan.bins());
  return std::max<int64_t>(rows / plan.recipe.frames_per_row, 1);
}

// The card overlaps the copies and kernels of different lanes.
struct Lane {
  Lane(const Plan& plan, const DevicePlan& on_card)
      : queue(on_card.device.make_queue()),
        uploader(plan, on_card.device, *queue),
        reducer(plan, on_card, *queue, rows_at_once(plan)) {}

  // After an exception the card may still be using the buffers.
  ~Lane() {
    try {
      if (!is_forked()) queue->wait();
    } catch (const DeviceError&) {
      // A card that is lost uses nothing.
    }
  }

  std::unique_ptr<Queue> queue;
  Uploader uploader;
  Reducer reducer;
};

}  // namespace ringsum::gpu
