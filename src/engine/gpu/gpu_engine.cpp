// The engine on one card, through either API.
#include <algorithm>
#include <optional>
#include <utility>

#include "engine/damage.hpp"
#include "engine/gpu/lane.hpp"

namespace ringsum::gpu {
namespace {

class GpuWorker final : public Worker {
 public:
  GpuWorker(const Plan& plan, const DevicePlan& on_card) : plan_(plan), lane_(plan, on_card) {}

  void integrate(const Batch& batch) override {
    refuse_if_forked();
    // An exception may have left frames of another batch behind.
    if (!lane_.uploader.empty()) lane_.uploader.send();
    const int64_t rows = row_count(plan_, batch);
    const int64_t step = rows_at_once(plan_);
    for (int64_t first = 0; first < rows; first += step) {
      integrate_rows(batch, first, std::min(rows, first + step));
    }
    blank_failed_rows(plan_, batch);
  }

  double seconds_waited() const override { return lane_.queue->seconds_waited(); }

 private:
  void integrate_rows(const Batch& batch, int64_t first_row, int64_t end_row) {
    const int64_t first = row_frames(plan_, batch, first_row).first;
    const int64_t frames = row_frames(plan_, batch, end_row - 1).end - first;
    lane_.reducer.begin(batch.exposures.subspan(first, frames));
    for (int64_t number = 0; number < frames; ++number) add_frame(batch, first + number, number);
    if (!lane_.uploader.empty()) lane_.reducer.add(lane_.uploader.send());

    const Reduced reduced = lane_.reducer.finish();
    std::ranges::copy(reduced.intensity, &batch.intensity[first_row * plan_.bins()]);
    if (!batch.errors.empty()) {
      std::ranges::copy(reduced.errors, &batch.errors[first_row * plan_.bins()]);
    }
    for (int64_t number = 0; number < frames; ++number) {
      const FrameTally tally = reduced.tallies[number];
      FrameOutcome& outcome = batch.outcomes[first + number];
      outcome.invalid_pixels = tally.invalid_pixels;
      if (tally.damage != 0) record_failure(outcome, damaged_block(~tally.damage));
    }
  }

  void add_frame(const Batch& batch, int64_t index, uint32_t number) {
    const std::optional<EncodedFrame> frame = open_frame(plan_, batch, index);
    if (!frame) return;
    if (!lane_.uploader.has_room(*frame)) lane_.reducer.add(lane_.uploader.send());
    try {
      lane_.uploader.add(*frame, number);
    } catch (const FrameError& error) {
      record_failure(batch.outcomes[index], error);
    }
  }

  const Plan& plan_;
  Lane lane_;
};

class GpuEngine final : public Engine {
 public:
  GpuEngine(std::shared_ptr<const Plan> plan, const Device& device, std::string name, int threads)
      : plan_(std::move(plan)), name_(std::move(name)), on_card_(*plan_, device, threads) {}

  std::string device() const override { return name_; }
  std::string kernel() const override { return on_card_.device.kernel_name(); }
  int64_t batch_rows() const override { return rows_at_once(*plan_); }

  std::unique_ptr<Worker> make_worker() const override {
    refuse_if_forked();
    return std::make_unique<GpuWorker>(*plan_, on_card_);
  }

 private:
  std::shared_ptr<const Plan> plan_;
  std::string name_;
  DevicePlan on_card_;
};

}  // namespace

std::unique_ptr<Engine> open_engine(std::shared_ptr<const Plan> plan, const Device& device,
                                    std::string name, int threads) {
  return std::make_unique<GpuEngine>(std::move(plan), device, std::move(name), threads);
}

}  // namespace ringsum::gpu
