// Takes frames' stored bytes to the card through two pinned buffers: one is read into while the
// other is on the bus.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "engine/cuda/launch.hpp"
#include "engine/cuda/runtime.hpp"

namespace ringsum::cuda {

// Valid for the kernels queued before the next upload is sent.
struct Upload {
  const uint8_t* bytes;            // on the card
  const FrameJob* jobs_on_card;    // within `bytes`
  std::span<const FrameJob> jobs;  // the same on the host, until the next frame is added
};

class Uploader {
 public:
  Uploader(int64_t pixels, cudaStream_t stream);

  // If not, send what is there first. An empty upload has room for anything.
  bool has_room(const EncodedFrame& frame) const;
  // Reads the frame and finds its blocks. Throws FrameError, leaving the frame out.
  void add(const EncodedFrame& frame, const Validity& validity, uint32_t index);
  Upload send();

  std::span<const FrameJob> waiting() const { return {jobs_.data(), count_}; }

 private:
  static constexpr size_t most_jobs = 64;

  struct Slot {
    PinnedArray<uint8_t> bytes;
    Event sent = make_event();
  };

  size_t room_needed(const EncodedFrame& frame) const;
  void grow(size_t capacity);
  size_t index_blocks(FrameJob& job, size_t size);

  int64_t pixels_;
  cudaStream_t stream_;
  size_t capacity_ = 0;
  std::array<Slot, 2> slots_;
  DeviceArray<uint8_t> on_card_;
  std::array<FrameJob, most_jobs> jobs_{};
  size_t count_ = 0;
  size_t used_ = 0;  // of slots_[0], the one being filled
};

}  // namespace ringsum::cuda
