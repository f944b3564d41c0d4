// The seam between a run and the hardware: a batch of encoded frames in, rows of bins out.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "codec/row_chunks.hpp"
#include "ringsum/types.hpp"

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
  // Whether a valid pixel may be below 0. Known only for Batch::has_pieces, with Poisson errors.
  bool may_be_negative = false;

  void add_overload(int64_t pixel) {
    if (++overloads <= most_listed_overloads) overloaded.push_back(uint32_t(pixel));
  }
};

// Over the pixels that a bin keeps. Each has a weight w, a signal s = raw - dark, and a norm n that
// includes the row's exposure. All are exactly 0 if it keeps none.
struct BinSums {
  double signal = 0;        // w s
  double variance = 0;      // of `signal`, by the error model; 0 without one
  double norm = 0;          // w n
  double norm_squares = 0;  // (w n)^2
  double count = 0;         // w
  // The floor under a Poisson `variance`: one count in a typical pixel. It is kept apart so that
  // the sums of many dark frames do not add up their floors.
  double least_variance = 0;

  // Joins other pixels of the bin. Clipping, percentiles and azimuthal errors do not add up so.
  BinSums& operator+=(const BinSums& other) {
    signal += other.signal;
    variance += other.variance;
    norm += other.norm;
    norm_squares += other.norm_squares;
    count += other.count;
    least_variance = std::max(least_variance, other.least_variance);
    return *this;
  }
};

// What decides an engine's way through a batch, besides the plan.
struct BatchKind {
  bool adds_frames = false;
  bool wants_sums = false;
  bool has_variances = false;
  bool has_pieces = false;

  bool operator==(const BatchKind&) const = default;
};

// Frames and rows count from 0 within the batch.
struct Batch {
  // Called for each frame in order, from the worker's thread, and for a few frames again. Throws
  // FrameError.
  std::function<EncodedFrame(int64_t)> open_frame;
  // For each frame, the factor on its pixels' normalisation: monitor x constant. A row's factor is
  // the sum over its frames, so a plain sum of n frames gives each of them constant / n.
  std::span<const double> exposures;

  // Filled by the worker. A row with a frame that was not integrated is all NaN.
  std::span<FrameOutcome> outcomes;  // for each frame
  std::span<float> intensity;        // rows x Plan::bins()
  std::span<float> errors;  // likewise, if any reduction has an error model; NaN in the others

  // For each row, the frame after its last, strictly ascending. Empty if each frame is a row.
  // Adding frames rounds differently, so a job that adds any lists the ends in all its batches,
  // even in one that holds only a last row of one frame.
  std::span<const int64_t> row_ends{};
  // rows x Plan::bins(). If given, it is filled in place of `intensity` and `errors`.
  std::span<BinSums> sums{};
  // rows x Plan::pixels(). If given, it replaces the Poisson or the plan's variance of each pixel
  // in one frame. A pixel is left out where it is negative or NaN.
  std::span<const float> variances{};

  // Each row is a piece of a longer one, of a plan that `adds_linearly`. `row_ends` and `sums` are
  // given. The sums' norm_squares and count may be left 0, as they do not add up over frames. Their
  // Poisson variance may be the sum of the frames', which is the row's unless one may_be_negative.
  bool has_pieces = false;
  // rows x reductions, or empty; `is_wanted` alike in every row. An engine may fill those that are
  // wanted. Their bytes last until the worker's next batch that wants any.
  std::span<RowChunks> chunks{};
  // So many threads may add up a row's image. They then all call `open_frame`, in any order.
  int threads = 1;

  BatchKind kind() const {
    return {!row_ends.empty(), !sums.empty(), !variances.empty(), has_pieces};
  }
  int64_t rows() const { return row_ends.empty() ? std::ssize(outcomes) : std::ssize(row_ends); }
  // Of any row, or of the one past the last.
  int64_t first_frame(int64_t row) const {
    return row_ends.empty() || row == 0 ? row : row_ends[row - 1];
  }
  int64_t row_of(int64_t frame) const {
    return row_ends.empty() ? frame : std::ranges::upper_bound(row_ends, frame) - row_ends.begin();
  }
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

// One plan on one device, for batches of any kind. Thread-safe.
class Engine {
 public:
  virtual ~Engine() = default;
  virtual std::string device() const = 0;  // "cpu", "cuda:0"
  virtual std::string kernel() const = 0;  // "avx2", "reference", "cuda"
  // Puts the weights into the form that such batches need, unless that is done. Otherwise the first
  // such batch does it, while all other workers wait. Throws DeviceError.
  virtual void prepare(BatchKind /*kind*/) const {}
  // Rows in a batch at which the engine reaches its speed. Over 1 frame a row, frames are added.
  virtual int64_t batch_rows(int64_t frames_per_row) const = 0;
  // What the weights prepared so far take, beyond Plan::bytes().
  virtual int64_t host_bytes() const { return 0; }
  virtual int64_t card_bytes() const { return 0; }
  // The engine outlives the worker. Throws DeviceError.
  virtual std::unique_ptr<Worker> make_worker() const = 0;
};

}  // namespace ringsum
