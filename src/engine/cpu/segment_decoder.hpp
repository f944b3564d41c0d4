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
  // Lets go of the frame.
  void finish() { frame_ = {}; }

  // The next segment of a raw frame.
  const uint8_t* read_values(SegmentScratch& scratch);
  // The next segment of a compressed frame.
  Planes read_planes(const Kernel& kernel, SegmentScratch& scratch);

  // read_planes in two steps, with the expanding left to the caller, for a segment that is stored
  // as one block. The block's bytes hold until the next read.
  bool next_is_one_block() const {
    return header_.block_elements * pixel_bytes_ == segment_bytes &&
           blocks_done_ < header_.full_blocks;
  }
  StoredBlock take_block();
  Planes accept_block(SegmentScratch& scratch, size_t written);

 private:
  const uint8_t* take(size_t count) {
    if (count > window_first_ + window_size_ - position_) refill(count);
    position_ += count;
    return &window_[lz4_padding + position_ - count - window_first_];
  }
  void refill(size_t count);
  Planes join_odd_blocks(const Kernel& kernel, SegmentScratch& scratch);
  void load_odd_block(const Kernel& kernel);

  EncodedFrame frame_;
  size_t pixel_bytes_ = 0;
  size_t pixels_left_ = 0;

  // The stored bytes from window_first_ on, with lz4_padding readable bytes on either side.
  std::vector<uint8_t> window_;
  size_t window_first_ = 0;
  size_t window_size_ = 0;
  size_t position_ = 0;

  BitshuffleHeader header_;
  size_t blocks_done_ = 0;
  // A block that is not a whole segment, and how many bytes of each of its planes are used up.
  std::vector<uint8_t> odd_block_;
  size_t odd_plane_bytes_ = 0;
  size_t odd_used_ = 0;
};

}  // namespace ringsum::cpu
