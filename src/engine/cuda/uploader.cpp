#include "engine/cuda/uploader.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "codec/bitshuffle.hpp"
#include "codec/byte_order.hpp"
#include "engine/damage.hpp"

namespace ringsum::cuda {
namespace {

// Enough for the calls to the driver not to matter; pinning more would only slow the start.
constexpr size_t usual_capacity = size_t{4} << 20;
constexpr size_t length_bytes = 4;

size_t aligned(size_t offset) { return (offset + 63) / 64 * 64; }

}  // namespace

Uploader::Uploader(int64_t pixels, cudaStream_t stream) : pixels_(pixels), stream_(stream) {}

// The size of the block table is not known before the header is read. A block holds at least 8
// pixels and takes at least 4 bytes; reserving for that would halve the use of every buffer, so the
// room is for default blocks, and `add` grows the buffer for smaller ones.
size_t Uploader::room_needed(const EncodedFrame& frame) const {
  const size_t blocks = pixels_ * pixel_bytes(frame.format.type) / default_block_bytes + 2;
  return aligned(frame.bytes->size() + chunk_padding) + aligned(blocks * sizeof(uint32_t));
}

bool Uploader::has_room(const EncodedFrame& frame) const {
  return count_ == 0 ||
         (count_ < most_jobs && used_ + room_needed(frame) + sizeof jobs_ <= capacity_);
}

void Uploader::grow(size_t capacity) {
  if (capacity <= capacity_) return;
  check(cudaStreamSynchronize(stream_), "waiting for the GPU");
  // Chunks vary in size, and every change stalls the card: leave a margin.
  capacity_ = std::max(usual_capacity, capacity + capacity / 2);
  PinnedArray<uint8_t> larger = pinned_array<uint8_t>(capacity_);
  if (used_ > 0) std::memcpy(larger.get(), slots_[0].bytes.get(), used_);
  slots_[0].bytes = std::move(larger);
  slots_[1].bytes = pinned_array<uint8_t>(capacity_);
  on_card_ = device_array<uint8_t>(capacity_);
}

void Uploader::add(const EncodedFrame& frame, const Validity& validity, uint32_t index) {
  const size_t size = frame.bytes->size();
  // LZ4 can grow a block of 8 bytes to 13 with its length; nothing grows a frame more.
  if (size > 2 * size_t(pixels_) * pixel_bytes(validity.type) + 4096) {
    throw FrameError(FrameStatus::damaged, "the chunk is larger than any frame of this shape");
  }
  if (count_ == 0) check(cudaEventSynchronize(slots_[0].sent.get()), "waiting for the GPU");
  grow(used_ + room_needed(frame) + sizeof jobs_);

  FrameJob job{.bytes = used_,
               .block_table = aligned(used_ + size + chunk_padding),
               .blocks = 0,
               .block_pixels = 0,
               .frame = index,
               .validity = validity};
  try {
    frame.bytes->read(0, {&slots_[0].bytes[used_], size});
    used_ = job.block_table;
    if (frame.encoding == Encoding::bitshuffle_lz4)
      used_ = aligned(used_ + index_blocks(job, size));
  } catch (const FrameError&) {
    used_ = job.bytes;
    throw;
  }
  jobs_[count_++] = job;
}

// Walks the blocks' lengths while the bytes are in cache, and returns the size of their table.
size_t Uploader::index_blocks(FrameJob& job, size_t size) {
  const int width = pixel_bytes(job.validity.type);
  const BitshuffleHeader header =
      parse_bitshuffle_header({&slots_[0].bytes[job.bytes], size}, pixels_, width);
  job.block_pixels = header.block_elements;
  job.blocks = header.full_blocks + (header.last_block_elements > 0);
  if (job.blocks > size / length_bytes) throw_chunk_too_short();
  const size_t table_bytes = (job.blocks + size_t{1}) * sizeof(uint32_t);
  grow(aligned(used_ + table_bytes) + sizeof jobs_);

  const uint8_t* const chunk = &slots_[0].bytes[job.bytes];
  auto* const table = reinterpret_cast<uint32_t*>(&slots_[0].bytes[job.block_table]);
  size_t at = bitshuffle_header_bytes;
  for (uint32_t block = 0; block < job.blocks; ++block) {
    if (at + length_bytes > size) throw_chunk_too_short();
    table[block] = at;
    at += length_bytes + load_big_endian(chunk + at, length_bytes);
  }
  if (at + header.loose_elements * width > size) throw_chunk_too_short();
  table[job.blocks] = at;
  return table_bytes;
}

Upload Uploader::send() {
  const std::span<const FrameJob> jobs = waiting();
  std::memcpy(&slots_[0].bytes[used_], jobs.data(), jobs.size_bytes());
  copy_async(on_card_.get(), slots_[0].bytes.get(), used_ + jobs.size_bytes(), stream_);
  check(cudaEventRecord(slots_[0].sent.get(), stream_), "recording an event");
  std::swap(slots_[0], slots_[1]);
  count_ = 0;
  return {on_card_.get(), reinterpret_cast<FrameJob*>(&on_card_[std::exchange(used_, 0)]), jobs};
}

}  // namespace ringsum::cuda
