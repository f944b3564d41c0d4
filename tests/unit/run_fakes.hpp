// A source, an engine and a sink whose values tell which frames went into each row.
#pragma once

#include <atomic>
#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "codec/memory_bytes.hpp"
#include "engine/engine.hpp"
#include "output/sink.hpp"
#include "plan/plan.hpp"
#include "ringsum/error.hpp"
#include "source/source.hpp"

namespace ringsum::fakes {

// Two files of equal length. A frame's number is in every pixel, and in PixelFormat::lowest_valid.
class FakeSource : public Source {
 public:
  explicit FakeSource(int64_t frames)
      : parts_{{"a.h5", "/data", 0, frames / 2}, {"b.h5", "/data", frames / 2, frames / 2}} {}

  Shape shape() const override { return {8, 8}; }
  std::optional<int64_t> promised_frames() const override { return 2 * parts_[0].frames; }
  const std::vector<SourcePart>& parts() const override { return parts_; }
  FrameOrigin origin(int64_t frame) const override {
    return {frame / parts_[0].frames, frame % parts_[0].frames};
  }
  std::vector<std::filesystem::path> files() const override {
    return {parts_[0].file, parts_[1].file};
  }
  EncodedFrame open_frame(int64_t frame, const PixelRules& /*rules*/) const override {
    if (on_open) on_open(frame);
    EncodedFrame encoded;
    encoded.format.lowest_valid = static_cast<double>(frame);
    const std::vector<uint32_t> pixels(shape().pixels(), frame);
    const auto* bytes = reinterpret_cast<const uint8_t*>(pixels.data());
    encoded.bytes = std::make_shared<MemoryBytes>(std::vector(bytes, bytes + 4 * pixels.size()));
    return encoded;
  }
  Mask pixel_mask() const override { return {}; }
  StatedGeometry geometry() const override { throw InputError("it has none"); }
  FrameValues monitor(const std::string& path) const override { return {path, "", monitor_values}; }
  std::vector<FrameValues> motors_and_counters() const override { return {}; }

  std::function<void(int64_t)> on_open;
  std::vector<double> monitor_values;

 private:
  std::vector<SourcePart> parts_;
};

// Gives each row one bin: the sum of its frames' numbers over the sum of their exposures.
struct FakeEngine : Engine {
  std::string name = "cpu";
  int64_t bytes_on_card = 0;
  int64_t negative_frame = -1;
  int64_t most_rows = 16;
  std::function<void(const Batch&)> on_batch;
  mutable std::atomic<int> workers_made = 0;

  struct FakeWorker : Worker {
    explicit FakeWorker(const FakeEngine& owner) : engine(owner) {}
    void integrate(const Batch& batch) override {
      if (engine.on_batch) engine.on_batch(batch);
      std::vector<double> sums(batch.rows());
      std::vector<double> exposures(batch.rows());
      for (int64_t frame = 0; frame < std::ssize(batch.outcomes); ++frame) {
        const int64_t row = batch.row_of(frame);
        exposures[row] += batch.exposures[frame];
        try {
          const double number = batch.open_frame(frame).format.lowest_valid;
          sums[row] += number;
          batch.outcomes[frame].may_be_negative = number == double(engine.negative_frame);
          batch.outcomes[frame].status = FrameStatus::integrated;
        } catch (const FrameError& error) {
          sums[row] = NAN;
          batch.outcomes[frame] = {error.status(), 0, error.what()};
        }
      }
      for (int64_t row = 0; row < batch.rows(); ++row) {
        if (batch.sums.empty()) {
          batch.intensity[row] = float(sums[row] / exposures[row]);
        } else {
          batch.sums[row] = {.signal = sums[row], .norm = exposures[row]};
        }
      }
    }
    const FakeEngine& engine;
  };

  std::string device() const override { return name; }
  int64_t card_bytes() const override { return bytes_on_card; }
  std::string kernel() const override { return "fake"; }
  int64_t batch_rows(int64_t /*frames_per_row*/) const override { return most_rows; }
  std::unique_ptr<Worker> make_worker() const override {
    ++workers_made;
    return std::make_unique<FakeWorker>(*this);
  }
};

struct MemorySink : Sink {
  std::vector<bool> done;
  std::vector<float> values;
  std::vector<int> writes;
  std::function<void(const Rows&)> on_write;

  std::vector<bool> rows_done() const override { return done; }
  void write(const Rows& rows) override {
    if (on_write) on_write(rows);
    for (int64_t row = 0; row < rows.count; ++row) {
      values[rows.first + row] = rows.intensity[row];
      ++writes[rows.first + row];
    }
  }
  void close() override {}
};

// Fake engines read no weights.
inline std::shared_ptr<const Plan> empty_plan(int64_t bins = 1,
                                              ErrorModel errors = ErrorModel::none) {
  Weights weights({8, 8}, bins);
  weights.set_band(0, std::vector<uint32_t>(65), {});
  auto plan = std::make_shared<Plan>(std::move(weights), PixelTerms{Buffer<float>(64)});
  plan->reductions.push_back({"", {{.centres = {0}}}, {errors}});
  return plan;
}

}  // namespace ringsum::fakes
