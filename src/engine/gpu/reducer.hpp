// Queues the kernels that turn uploaded frames into rows, and holds their sums.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "engine/gpu/compressor.hpp"
#include "engine/gpu/device_plan.hpp"
#include "engine/gpu/uploader.hpp"

namespace ringsum::gpu {

// A bin's part of WorkLayout::moments.
struct CardMoments {
  Real moments[moments_count];
  Real variance;
};

// How much of a batch the card holds at once.
struct Capacity {
  int64_t rows = 1;
  int64_t frames = 1;  // as sums in a single pass, and otherwise as images
};

class Reducer {
 public:
  Reducer(const Device& device, Queue& queue)
      : device_(device), queue_(queue), compressor_(device, queue) {}

  // The batch has no more rows than `capacity`, but any number of frames. It and the plan last
  // until `store` has returned.
  void begin(const DevicePlan& on_card, const Batch& batch, Capacity capacity);
  // Frames come in order; those that failed are left out.
  void add(const Upload& upload);
  // Waits until the results are on the host, or compressed on the card if the batch wants chunks.
  void finish();
  // Copies them into the batch, with what the card found of each frame. Chunks go to the start of
  // `pinned`; it returns the rest.
  std::span<uint8_t> store(std::span<uint8_t> pinned);

  int64_t card_bytes() const {
    return int64_t(work_.size + image_.size) + compressor_.card_bytes();
  }

 private:
  using Jobs = std::span<const FrameJob>;

  void lay_out_work();
  void lay_out_images();
  void send_frame_terms();
  void launch(EntryPoint entry, LaunchSize size);
  void launch_for_reductions(EntryPoint entry, int64_t rows);
  void parse(bool adds_sparse);
  size_t choose_jobs(Jobs jobs, int64_t end_frame);
  void decode_images(const FrameJob& first);
  size_t add_to_sums(Jobs jobs);
  void finish_frames();
  size_t add_by_bin(Jobs jobs);
  void finish_summed_image();
  void reduce_images(int64_t first_row);
  void store_sums();
  void store_overloads(std::span<const FrameCounts> counts);
  Real real(double value) const { return to_real(value, device_.has_float64()); }
  // The pinned copy of an array of `work_`; empty if it is absent.
  template <class T>
  std::span<T> mirror(uint64_t place, size_t count) const;

  const Device& device_;
  Queue& queue_;
  Compressor compressor_;
  Memory work_;  // the sums, the arrays that have a pinned copy, and the rest
  Memory image_;
  Memory pinned_;
  size_t sums_end_ = 0;  // up to here `work_` is 0 between batches
  Buffers buffers_{};
  Launch launch_{};

  const DevicePlan* on_card_ = nullptr;
  const Batch* batch_ = nullptr;
  std::vector<ErrorRules> rules_;  // for each reduction
  Capacity capacity_;
  uint32_t first_job_ = 0;        // of the upload, that is still to do
  bool has_open_frames_ = false;  // their sums, from launch_.first_frame on, are in no row yet
  int64_t open_row_ = -1;         // whose images are being added
};

}  // namespace ringsum::gpu
