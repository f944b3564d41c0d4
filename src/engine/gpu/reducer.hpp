// Queues the kernels that turn uploaded frames into rows, and holds their sums.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "engine/gpu/device_plan.hpp"
#include "engine/gpu/uploader.hpp"

namespace ringsum::gpu {

// A bin's part of WorkLayout::moments.
struct CardMoments {
  Real moments[moments_count];
  Real variance;
};

class Reducer {
 public:
  Reducer(const Device& device, Queue& queue) : device_(device), queue_(queue) {}

  // The batch has up to `most_rows` rows. It and the plan last until `store` has returned.
  void begin(const DevicePlan& on_card, const Batch& batch, int64_t most_rows);
  // Frames come in order; those that failed are left out.
  void add(const Upload& upload);
  // Waits until the results are in pinned memory.
  void finish();
  // Copies them into the batch, with what the card found of each frame.
  void store();

  int64_t card_bytes() const { return int64_t(work_.size + image_.size); }

 private:
  void lay_out_work(int64_t most_rows);
  void lay_out_image();
  void grow(Memory& memory, size_t bytes, bool is_pinned);
  void launch(EntryPoint entry, LaunchSize size);
  void parse(std::span<const FrameJob> jobs);
  void decode_image(const FrameJob& job);
  void reduce_rows_before(int64_t end);
  void store_sums();
  void store_overloads(std::span<const FrameCounts> counts);
  Real real(double value) const { return to_real(value, device_.has_float64()); }
  // The pinned copy of an array of `work_`; empty if it is absent.
  template <class T>
  std::span<T> mirror(uint64_t place, size_t count) const;

  const Device& device_;
  Queue& queue_;
  Memory work_;  // the sums, the arrays that have a pinned copy, and the rest
  Memory image_;
  Memory pinned_;
  size_t sums_end_ = 0;  // up to here `work_` is 0 between batches
  Buffers buffers_{};
  Launch launch_{};

  const DevicePlan* on_card_ = nullptr;
  const Batch* batch_ = nullptr;
  std::vector<ErrorRules> rules_;  // for each reduction
  int64_t rows_reduced_ = 0;
};

}  // namespace ringsum::gpu
