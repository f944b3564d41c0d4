// One thread's buffers, and its way from a run of rows through a worker to their results.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/engine.hpp"
#include "output/sink.hpp"
#include "run/job.hpp"
#include "run/saturation.hpp"
#include "schedule/row_queue.hpp"

namespace ringsum {

struct RowShape {
  int64_t bins = 0;
  bool has_errors = false;
  const Plan* plan = nullptr;  // to judge pixels by; the engines' own

  int64_t bytes() const { return bins * int64_t{sizeof(float)} * (has_errors ? 2 : 1); }
};

class BatchRunner {
 public:
  // Asked before each frame is opened, with the share of the batch that has been.
  using Abandon = std::function<bool(double)>;

  // The result lasts until the next call; there is none if the batch was abandoned. Throws
  // DeviceError or RunError.
  std::optional<Rows> run(const Job& job, RowShape shape, RowRange rows, Worker& worker,
                          const Abandon& abandon);

 private:
  void flag_saturated(const Job& job, const Plan& plan, int64_t first_frame);
  Rows results(RowRange rows);

  std::unique_ptr<SaturationCheck> saturation_;
  std::vector<PixelFormat> formats_;
  std::vector<double> exposures_;
  std::vector<int64_t> row_ends_;
  std::vector<FrameOutcome> outcomes_;
  std::vector<float> intensity_;
  std::vector<float> errors_;
  std::vector<FrameStatus> statuses_;
  std::vector<int32_t> invalid_pixels_;
  std::vector<std::string> causes_;
  std::vector<int32_t> overloads_;
};

}  // namespace ringsum
