// Reads one encoded frame from start to end, a segment at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "codec/bitshuffle.hpp"
#include "codec/encoded_frame.hpp"
#include "engine/cpu/kernel.hpp"

namespace ringsum::cpu {

// Throws FrameError. Past the frame's last pixel a segment holds zeros.
class SegmentDecoder {
 public:
  void start(EncodedFrame frame, int64_t pixels);
  // Lets go of the frame. Throws if its bytes were mapped, and have changed since `start`.
  void finish();

  // The next segment of a raw frame.
  const uint8_t* read_values(SegmentScratch& scratch);
  // The next segment of a compressed frame.
  Planes read_planes(const Kernel& kernel, SegmentScratch& scratch);

  // read_planes in two steps, with the expanding left to the caller, for up to `most` segments that
  // are stored as one block each. Returns how many those are; their bytes hold until the next read.
  size_t take_blocks(StoredBlock* blocks, size_t most);
  Planes accept_block(SegmentScratch& scratch, size_t written);

 private:
  // The next `count` bytes, with lz4_padding readable bytes on either side.
  const uint8_t* peek(size_t count) {
    if (position_ >= lz4_padding && position_ + count <= in_place_end_) return data_ + position_;
    if (position_ + count > window_first_ + window_size_) refill(count);
    return &window_[lz4_padding + position_ - window_first_];
  }
  const uint8_t* take(size_t count) {
    const uint8_t* const bytes = peek(count);
    position_ += count;
    return bytes;
  }
  StoredBlock take_block();
  void refill(size_t count);
  Planes join_odd_blocks(const Kernel& kernel, SegmentScratch& scratch);
  void load_odd_block(const Kernel& kernel);

  EncodedFrame frame_;
  size_t pixel_bytes_ = 0;
  size_t pixels_left_ = 0;

  // Bytes that are in memory are decoded where they lie, but for those too near either end.
  const uint8_t* data_ = nullptr;
  size_t size_ = 0;
  size_t in_place_end_ = 0;

  // A copy of the others, from window_first_ on.
  std::vector<uint8_t> window_;
  size_t window_first_ = 0;
  size_t window_size_ = 0;
  size_t position_ = 0;

  BitshuffleHeader header_;
  size_t whole_segments_ = 0;  // blocks that are one segment each, and are not yet taken
  size_t blocks_done_ = 0;
  // A block that is not a whole segment, and how many bytes of each of its planes are used up.
  std::vector<uint8_t> odd_block_;
  size_t odd_plane_bytes_ = 0;
  size_t odd_used_ = 0;
};

}  // namespace ringsum::cpu
