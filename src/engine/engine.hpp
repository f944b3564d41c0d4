// The seam between the pipeline and the hardware: a batch of encoded frames in, rows of bins out.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "common/frame_status.hpp"

namespace ringsum {

// Engines list a frame's overloads only within these limits. Fewer cannot spoil a ring.
constexpr int64_t fewest_harmful_overloads = 32;
constexpr int64_t most_listed_overloads = 4096;

struct FrameOutcome {
  FrameStatus status = FrameStatus::not_yet_done;
  int64_t invalid_pixels = 0;          // among those that have a weight in some bin
  std::string cause;                   // if not integrated
  int64_t overloads = 0;               // among the invalid pixels
  std::vector<uint32_t> overloaded{};  // those pixels, in any order; it may lack some

  void add_overload(int64_t pixel) {
    if (++overloads <= most_listed_overloads) overloaded.push_back(uint32_t(pixel));
  }
};

// Frames count from 0 within the batch. Each row takes Recipe::frames_per_row of them in turn; the
// last row takes what is left.
struct Batch {
  // Called once for each frame, in order, from the worker's thread. Throws FrameError.
  std::function<EncodedFrame(int64_t)> open_frame;
  // For each frame, the factor on its pixels' normalisation: monitor x constant. A row's factor is
  // the sum over its frames, so a plain sum of n frames gives each of them constant / n.
  std::span<const double> exposures;

  // Filled by the worker. A row with a frame that was not integrated is all NaN.
  std::span<FrameOutcome> outcomes;  // for each frame
  std::span<float> intensity;        // rows x Axes::bins()
  std::span<float> errors;           // likewise; empty for ErrorModel::none
};

// The device is lost, through no fault of the frames: another engine can redo the batch.
class DeviceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A share of an engine, with its buffers. Any thread may use it, but only one at a time.
class Worker {
 public:
  virtual ~Worker() = default;
  // Takes a batch of any size and returns when it is done. Throws DeviceError.
  virtual void integrate(const Batch& batch) = 0;
  // The time spent blocked on a card so far, which shows when more threads would not help it.
  virtual double seconds_waited() const { return 0; }
};

class Engine {
 public:
  virtual ~Engine() = default;
  virtual std::string device() const = 0;  // "cpu", "cuda:0"
  virtual std::string kernel() const = 0;  // "avx2", "reference", "cuda"
  // Rows in a batch at which the engine reaches its speed.
  virtual int64_t batch_rows() const = 0;
  // The engine outlives the worker. Throws DeviceError.
  virtual std::unique_ptr<Worker> make_worker() const = 0;
};

}  // namespace ringsum
