#include "engine/cpu/segment_decoder.hpp"

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

#include "codec/byte_order.hpp"
#include "codec/transpose.hpp"
#include "engine/batch_rows.hpp"

namespace ringsum::cpu {
namespace {

// Large enough to pay for a system call, small enough for 32 of them to stay in the L3 cache.
constexpr size_t window_bytes = size_t{64} << 10;
constexpr size_t length_bytes = 4;  // before each block

}  // namespace

void SegmentDecoder::start(EncodedFrame frame, int64_t pixels) {
  frame_ = std::move(frame);
  pixel_bytes_ = pixel_bytes(frame_.format.type);
  pixels_left_ = pixels;
  window_first_ = window_size_ = position_ = 0;
  whole_segments_ = blocks_done_ = odd_plane_bytes_ = odd_used_ = 0;
  if (auto mapped = frame_.bytes->mapped()) frame_.bytes = std::move(mapped);
  data_ = frame_.bytes->data();
  size_ = frame_.bytes->size();
  in_place_end_ = data_ != nullptr && size_ > lz4_padding ? size_ - lz4_padding : 0;
  if (frame_.encoding == Encoding::bitshuffle_lz4) {
    header_ = parse_bitshuffle_header({take(bitshuffle_header_bytes), bitshuffle_header_bytes},
                                      pixels, int(pixel_bytes_));
    if (header_.block_elements * pixel_bytes_ == segment_bytes) {
      whole_segments_ = header_.full_blocks;
    }
  }
}

void SegmentDecoder::finish() {
  if (const auto bytes = std::exchange(frame_, {}).bytes) bytes->confirm();
}

void SegmentDecoder::refill(size_t count) {
  const size_t buffered = std::max(window_first_ + window_size_, position_) - position_;
  const size_t left = size_ - position_;
  if (count > left) throw_chunk_too_short();
  const size_t size = data_ != nullptr ? count : std::min(left, std::max(count, window_bytes));
  if (window_.size() < size + 2 * lz4_padding) window_.resize(size + 2 * lz4_padding);
  uint8_t* const window = &window_[lz4_padding];
  if (buffered > 0) std::memmove(window, window + (position_ - window_first_), buffered);
  frame_.bytes->read(position_ + buffered, {window + buffered, size - buffered});
  window_first_ = position_;
  window_size_ = size;
}

const uint8_t* SegmentDecoder::read_values(SegmentScratch& scratch) {
  const size_t count = std::min(segment_bytes, pixels_left_ * pixel_bytes_);
  pixels_left_ -= count / pixel_bytes_;
  const uint8_t* const values =
      data_ != nullptr ? data_ + std::exchange(position_, position_ + count) : take(count);
  if (count == segment_bytes) return values;
  std::fill(std::copy_n(values, count, scratch.bytes), std::end(scratch.bytes), 0);
  return scratch.bytes;
}

StoredBlock SegmentDecoder::take_block() {
  const size_t length = load_big_endian(take(length_bytes), length_bytes);
  return {take(length), length};
}

// A block that the chunk is too short for is left to read_planes, so that faults come in order.
size_t SegmentDecoder::take_blocks(StoredBlock* blocks, size_t most) {
  const size_t left = size_ - position_;
  size_t count = 0;
  size_t total = 0;
  for (; count < std::min(most, whole_segments_) && total + length_bytes <= left; ++count) {
    const size_t length = load_big_endian(peek(total + length_bytes) + total, length_bytes);
    if (total + length_bytes + length > left) break;
    blocks[count].size = length;
    total += length_bytes + length;
  }
  if (count == 0) return 0;
  const uint8_t* bytes = take(total);
  for (StoredBlock& block : std::span(blocks, count)) {
    block.bytes = bytes + length_bytes;
    bytes = block.bytes + block.size;
  }
  whole_segments_ -= count;
  return count;
}

Planes SegmentDecoder::accept_block(SegmentScratch& scratch, size_t written) {
  if (written == 0) throw_damaged_block(blocks_done_);
  ++blocks_done_;
  pixels_left_ -= header_.block_elements;
  return {scratch.bytes, int(written * 8 * pixel_bytes_ / segment_bytes)};
}

Planes SegmentDecoder::read_planes(const Kernel& kernel, SegmentScratch& scratch) {
  if (whole_segments_ == 0) return join_odd_blocks(kernel, scratch);
  --whole_segments_;
  const StoredBlock block = take_block();
  return accept_block(scratch, kernel.expand_lz4(block.bytes, block.size, scratch.bytes,
                                                 segment_bytes, header_.block_elements / 8));
}

Planes SegmentDecoder::join_odd_blocks(const Kernel& kernel, SegmentScratch& scratch) {
  const size_t planes = 8 * pixel_bytes_;
  const size_t plane_bytes = segment_bytes / planes;
  // Blocks hold multiples of 8 pixels, so their planes can be cut and joined at whole bytes.
  const size_t wanted = std::min(plane_bytes, (pixels_left_ + 7) / 8);
  if (wanted < plane_bytes) std::memset(scratch.bytes, 0, segment_bytes);
  for (size_t filled = 0; filled < wanted;) {
    if (odd_used_ == odd_plane_bytes_) load_odd_block(kernel);
    const size_t count = std::min(wanted - filled, odd_plane_bytes_ - odd_used_);
    for (size_t plane = 0; plane < planes; ++plane) {
      std::memcpy(&scratch.bytes[plane * plane_bytes + filled],
                  &odd_block_[plane * odd_plane_bytes_ + odd_used_], count);
    }
    filled += count;
    odd_used_ += count;
  }
  pixels_left_ -= std::min(pixels_left_, 8 * plane_bytes);
  return {scratch.bytes, int(planes)};
}

void SegmentDecoder::load_odd_block(const Kernel& kernel) {
  size_t elements = blocks_done_ == header_.full_blocks ? header_.last_block_elements : 0;
  if (blocks_done_ < header_.full_blocks) elements = header_.block_elements;
  odd_plane_bytes_ = std::max<size_t>(elements / 8, 1);
  odd_used_ = 0;
  odd_block_.resize(8 * odd_plane_bytes_ * pixel_bytes_ + lz4_padding);
  if (elements > 0) {
    const auto [bytes, size] = take_block();
    if (kernel.expand_lz4(bytes, size, odd_block_.data(), elements * pixel_bytes_, 0) == 0) {
      throw_damaged_block(blocks_done_);
    }
    ++blocks_done_;
    return;
  }
  uint8_t loose[8 * sizeof(uint32_t)] = {};
  const size_t count = header_.loose_elements * pixel_bytes_;
  std::memcpy(loose, take(count), count);
  to_bit_planes(loose, 8, pixel_bytes_, odd_block_.data());
}

}  // namespace ringsum::cpu
