// Compresses rows on the card, so that a host only has to write them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "engine/gpu/device.hpp"
#include "plan/plan.hpp"

namespace ringsum::gpu {

bool wants_chunks(const Batch& batch);
// That all the chunks that it wants can take.
size_t most_chunk_bytes(const Plan& plan, const Batch& batch);

class Compressor {
 public:
  Compressor(const Device& device, Queue& queue) : device_(device), queue_(queue) {}

  // Queues the kernels, for rows in `work` as `launch` lays them out. Batches have up to
  // `most_rows`.
  void compress(const Plan& plan, const Batch& batch, int64_t most_rows, const Memory& work,
                Launch launch);
  // Once those are done, fills the batch's chunks, and the floats of its other reductions. The
  // chunks' bytes go to the start of `pinned`; it returns the rest.
  std::span<uint8_t> fetch(const Plan& plan, const Batch& batch, const Memory& work,
                           const WorkLayout& layout, std::span<uint8_t> pinned);

  int64_t card_bytes() const { return int64_t(on_card_.size); }

 private:
  // One reduction's intensities or errors.
  struct Array {
    size_t reduction;
    bool holds_errors;
    ChunkLayout layout;
  };

  const Device& device_;
  Queue& queue_;
  Memory on_card_;
  Memory block_sizes_;  // pinned: a copy of the start of `on_card_`
  std::vector<Array> arrays_;
};

}  // namespace ringsum::gpu
