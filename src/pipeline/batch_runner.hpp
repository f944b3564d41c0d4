// One worker's buffers, and its way from a run of rows to the sink.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "pipeline/dispatch.hpp"

namespace ringsum {

struct RowRange {
  int64_t first = 0;
  int64_t count = 0;
};

struct BatchTally {
  int64_t frames = 0;
  int64_t frames_ok = 0;
  int64_t rows_ok = 0;
  std::vector<Failure> failures;
};

class BatchRunner {
 public:
  // Once `abandon` returns true no further frame is opened.
  BatchRunner(const Job& job, RowShape row, std::unique_ptr<Worker> worker, Sink& sink,
              std::function<bool()> abandon);

  // Nothing is written or returned for a batch that was abandoned. Throws DeviceError or RunError.
  std::optional<BatchTally> run(RowRange rows);

 private:
  EncodedFrame open_frame(int64_t frame) const;
  void integrate(RowRange rows, int64_t first_frame, int64_t frames);
  void write(RowRange rows);
  BatchTally tally(RowRange rows) const;

  const Job& job_;
  RowShape row_;
  std::unique_ptr<Worker> worker_;
  Sink& sink_;
  std::function<bool()> abandon_;
  std::vector<double> exposures_;
  std::vector<FrameOutcome> outcomes_;
  std::vector<float> intensity_;
  std::vector<float> errors_;
};

// Adds `next` to the last of `failures` if it carries that one on, and otherwise after it.
void append_failure(std::vector<Failure>& failures, Failure next, int64_t step);

}  // namespace ringsum
