#include "engine/gpu/compressor.hpp"

#include <algorithm>
#include <numeric>

namespace ringsum::gpu {
namespace {

size_t blocks_of(const Reduction& reduction) { return parts(reduction.bins(), block_floats); }

// LZ4 and the length add at most 64 bytes to a block.
size_t chunk_bound(const Reduction& reduction) {
  const size_t growth = most_block_bytes - default_block_bytes;
  return (sizeof(float) * reduction.bins() / 64 + 2) * 64 + blocks_of(reduction) * growth;
}

int arrays_of(const Reduction& reduction) { return reduction.has_errors() ? 2 : 1; }

}  // namespace

bool wants_chunks(const Batch& batch) {
  return batch.sums.empty() && std::ranges::any_of(batch.chunks, &RowChunks::is_wanted);
}

size_t most_chunk_bytes(const Plan& plan, const Batch& batch) {
  if (!wants_chunks(batch)) return 0;
  size_t bytes = 0;
  for (size_t index = 0; index < plan.reductions.size(); ++index) {
    const Reduction& reduction = plan.reductions[index];
    if (batch.chunks[index].is_wanted) bytes += arrays_of(reduction) * chunk_bound(reduction);
  }
  return batch.rows() * bytes;
}

void Compressor::compress(const Plan& plan, const Batch& batch, int64_t most_rows,
                          const Memory& work, Launch launch) {
  arrays_.clear();
  BufferLayout layout;
  for (size_t index = 0; index < plan.reductions.size(); ++index) {
    const Reduction& reduction = plan.reductions[index];
    for (int array = 0; batch.chunks[index].is_wanted && array < arrays_of(reduction); ++array) {
      ChunkLayout& own = arrays_.emplace_back(Array{index, array == 1, {}}).layout;
      own.values = array == 1 ? launch.work.errors : launch.work.intensity;
      own.block_sizes = layout.add<uint32_t>(most_rows * blocks_of(reduction));
      own.chunk_bytes = chunk_bound(reduction);
    }
  }
  const size_t sizes_end = layout.size();
  size_t most_blocks = 0;
  for (Array& array : arrays_) {
    array.layout.chunks = layout.add<uint8_t>(most_rows * array.layout.chunk_bytes);
    most_blocks = std::max(most_blocks, most_rows * blocks_of(plan.reductions[array.reduction]));
  }
  const uint64_t blocks = layout.add<uint8_t>(most_blocks * most_block_bytes);
  grow(device_, block_sizes_, sizes_end, true);
  grow(device_, on_card_, layout.size(), false);

  Buffers buffers{};
  buffers[index_buffer] = on_card_.handle.get();
  buffers[work_buffer] = work.handle.get();
  for (const Array& array : arrays_) {
    const Reduction& reduction = plan.reductions[array.reduction];
    launch.chunk = array.layout;
    launch.chunk.blocks = blocks;
    launch.reduction.first_bin = reduction.first_bin;
    launch.reduction.bins = reduction.bins();
    for (const EntryPoint entry : {EntryPoint::compress_blocks, EntryPoint::join_blocks}) {
      queue_.launch(entry, teams(batch.rows() * blocks_of(reduction)), buffers, launch);
    }
  }
  queue_.read(on_card_, 0, {block_sizes_.pinned_bytes(), sizes_end});
}

std::span<uint8_t> Compressor::fetch(const Plan& plan, const Batch& batch, const Memory& work,
                                     const WorkLayout& layout, std::span<uint8_t> pinned) {
  const size_t reductions = plan.reductions.size();
  // First, as a copy to memory that is not pinned waits for all before it.
  for (size_t at = 0; at < batch.chunks.size(); ++at) {
    if (batch.chunks[at].is_wanted) continue;
    const Reduction& reduction = plan.reductions[at % reductions];
    const size_t first = at / reductions * plan.bins() + reduction.first_bin;
    for (int array = 0; array < arrays_of(reduction); ++array) {
      float* const out = &(array == 1 ? batch.errors : batch.intensity)[first];
      queue_.read(work, (array == 1 ? layout.errors : layout.intensity) + first * sizeof(float),
                  {reinterpret_cast<uint8_t*>(out), reduction.bins() * sizeof(float)});
    }
  }
  for (const Array& array : arrays_) {
    const size_t blocks = blocks_of(plan.reductions[array.reduction]);
    const auto* sizes =
        reinterpret_cast<const uint32_t*>(block_sizes_.pinned_bytes() + array.layout.block_sizes);
    for (int64_t row = 0; row < batch.rows(); ++row, sizes += blocks) {
      const auto chunk =
          pinned.first(std::accumulate(sizes, sizes + blocks, size_t{chunk_header_bytes}));
      pinned = pinned.subspan(chunk.size());
      queue_.read(on_card_, array.layout.chunks + row * array.layout.chunk_bytes, chunk);
      RowChunks& own = batch.chunks[row * reductions + array.reduction];
      (array.holds_errors ? own.errors : own.intensity) = chunk;
    }
  }
  queue_.wait();
  return pinned;
}

}  // namespace ringsum::gpu
