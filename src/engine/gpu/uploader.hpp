// Streams frames' stored bytes to the card through two pinned slots: one is read into while the
// other is on the bus. They gather there into an upload, so that kernels get many frames at once.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "engine/gpu/copy_choice.hpp"
#include "engine/gpu/device.hpp"
#include "engine/validity.hpp"
#include "plan/plan.hpp"

namespace ringsum::gpu {

// Valid until the next frame is added.
struct Upload {
  void* bytes;
  void* index;
  uint64_t block_tables;  // in `index`
  uint64_t sequences;     // likewise
  std::span<const FrameJob> jobs;
};

class Uploader {
 public:
  Uploader(const Device& device, Queue& queue, CopyChoice& choice);

  // Says what the next frames are for, and how much to gather. The upload must be empty.
  void begin(const Plan& plan, size_t upload_bytes);
  // If not, send what is there first. Anything fits into an empty upload.
  bool fits(const EncodedFrame& frame) const;
  // Reads the frame and finds its blocks. Throws FrameError, leaving the frame out.
  void add(const EncodedFrame& frame, uint32_t number);
  bool empty() const { return jobs_.empty(); }
  Upload send();
  // Once the queue has done all the uploads.
  void release_frames() { taken_.clear(); }
  int64_t card_bytes() const { return int64_t(on_card_.size + index_.size); }

 private:
  void begin_upload(size_t frame_bytes);
  uint8_t* slot() const { return slots_.pinned_bytes() + slot_ * slots_.size / 2; }
  void skip_to_end();
  void open_slot();
  void send_slot();
  std::span<const uint8_t> copy_piece(const FrameBytes& bytes, size_t at);
  void copy_chunk(const FrameBytes& bytes, FrameJob& job);

  const Device& device_;
  Queue& queue_;
  CopyChoice& choice_;
  Buffer<uint8_t> piece_;
  int64_t pixels_ = 0;
  PixelRules rules_;
  size_t upload_bytes_ = 0;

  Memory slots_;  // pinned: two halves
  int slot_ = 0;  // being filled
  bool is_direct_ = false;
  size_t slot_bytes_ = 0;  // that it is to hold
  size_t used_ = 0;
  Memory on_card_;
  size_t sent_ = 0;  // where the slot will go
  size_t end_ = 0;   // of the last frame, with its padding

  std::vector<std::shared_ptr<const FrameBytes>> taken_;  // from the card's own memory
  std::vector<FrameJob> jobs_;
  std::vector<FrameJob> sent_jobs_;
  std::vector<uint32_t> tables_;
  Memory pinned_index_;
  Memory index_;
};

}  // namespace ringsum::gpu
