// Queues the kernels that turn uploaded frames into rows, and holds their sums.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/engine.hpp"
#include "engine/gpu/device_plan.hpp"
#include "engine/gpu/uploader.hpp"

namespace ringsum::gpu {

// In pinned memory, until the next rows are begun.
struct Reduced {
  std::span<const float> intensity;
  std::span<const float> errors;
  std::span<const FrameTally> tallies;
};

class Reducer {
 public:
  Reducer(const Plan& plan, const DevicePlan& on_card, Queue& queue, int64_t most_rows);

  // There is an exposure for each frame of the rows, which jobs number from 0.
  void begin(std::span<const double> exposures);
  // Frames come in order; those that failed are left out.
  void add(const Upload& upload);
  // Waits for the card.
  Reduced finish();
  // After that, for each frame.
  void report_overloads(std::span<const FrameTally> tallies, std::span<FrameOutcome> outcomes);

 private:
  void launch(Kernel kernel, Grid grid);
  void parse(std::span<const FrameJob> jobs);
  void decode_image(const FrameJob& job);
  void allocate_image();
  void reduce_rows_before(int64_t end);
  Real real(double value) const { return to_real(value, on_card_.device.has_float64()); }

  const DevicePlan& on_card_;
  Queue& queue_;
  const bool single_pass_;
  const int64_t frames_per_row_;
  Memory work_;
  Memory image_;
  Memory pinned_;  // a mirror of `work_` up to the sums
  Buffers buffers_{};
  Launch launch_{};

  std::span<const double> exposures_;
  int64_t rows_reduced_ = 0;
};

}  // namespace ringsum::gpu
