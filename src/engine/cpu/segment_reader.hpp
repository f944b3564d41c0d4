// Reads one encoded frame from start to end, a segment at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "codec/bitshuffle.hpp"
#include "codec/encoded_frame.hpp"
#include "engine/cpu/kernel.hpp"

namespace ringsum::cpu {

// Where a segment is expanded. A thread's readers share one, so that it stays in the L1 cache.
struct alignas(64) SegmentScratch {
  uint8_t bytes[segment_bytes + lz4_padding];
};

// `start` and `read` throw FrameError.
class SegmentReader {
 public:
  void start(EncodedFrame frame, int64_t pixels);
  // Past the frame's last pixel the segment holds zeros.
  void read(const Kernel& kernel, const Validity& validity, const uint64_t* active,
            SegmentScratch& scratch, Halves& out);
  // Lets go of the frame.
  void finish() { frame_ = {}; }

  static Order order(Encoding encoding) {
    return encoding == Encoding::raw ? Order::natural : Order::scrambled;
  }

 private:
  const uint8_t* take(size_t count);
  const uint8_t* read_values(SegmentScratch& scratch);
  Planes read_planes(const Kernel& kernel, SegmentScratch& scratch);
  size_t expand_block(const Kernel& kernel, uint8_t* out, size_t size, size_t plane_bytes);
  void load_odd_block(const Kernel& kernel);

  EncodedFrame frame_;
  size_t pixel_bytes_ = 0;
  size_t pixels_left_ = 0;

  // The stored bytes from window_first_ on.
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
