// The engine on one card, through either API.
#include <algorithm>
#include <optional>
#include <utility>

#include "engine/damage.hpp"
#include "engine/gpu/workspace.hpp"

namespace ringsum::gpu {
namespace {

class GpuWorker final : public Worker {
 public:
  GpuWorker(const Plan& plan, LanePool& lanes, int64_t step)
      : plan_(plan), lanes_(lanes), step_(step) {}

  void integrate(const Batch& batch) override {
    refuse_if_forked();
    LanePool::Loan loan(lanes_, waited_);
    Lane& lane = loan.lane();
    const double waited_before = lane.queue->seconds_waited();

    const int64_t rows = row_count(plan_, batch);
    for (int64_t first = 0; first < rows; first += step_) {
      integrate_rows(lane, batch, first, std::min(rows, first + step_));
    }
    blank_failed_rows(plan_, batch);
    waited_ += lane.queue->seconds_waited() - waited_before;
    loan.give_back();
  }

  double seconds_waited() const override { return waited_; }

 private:
  void integrate_rows(Lane& lane, const Batch& batch, int64_t first_row, int64_t end_row) {
    const int64_t first = row_frames(plan_, batch, first_row).first;
    const int64_t frames = row_frames(plan_, batch, end_row - 1).end - first;
    lane.reducer.begin(batch.exposures.subspan(first, frames));
    for (int64_t number = 0; number < frames; ++number)
      add_frame(lane, batch, first + number, number);
    if (!lane.uploader.empty()) lane.reducer.add(lane.uploader.send());

    const Reduced reduced = lane.reducer.finish();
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
    lane.reducer.report_overloads(reduced.tallies, batch.outcomes.subspan(first, frames));
  }

  void add_frame(Lane& lane, const Batch& batch, int64_t index, uint32_t number) {
    const std::optional<EncodedFrame> frame = open_frame(plan_, batch, index);
    if (!frame) return;
    if (!lane.uploader.has_room(*frame)) lane.reducer.add(lane.uploader.send());
    try {
      lane.uploader.add(*frame, number);
    } catch (const FrameError& error) {
      record_failure(batch.outcomes[index], error);
    }
  }

  const Plan& plan_;
  LanePool& lanes_;
  int64_t step_;  // rows at once
  double waited_ = 0;
};

class GpuEngine final : public Engine {
 public:
  GpuEngine(std::shared_ptr<const Plan> plan, const Device& device, std::string name, int threads)
      : plan_(std::move(plan)),
        name_(std::move(name)),
        on_card_(*plan_, device, threads),
        lanes_(*plan_, on_card_) {}

  std::string device() const override { return name_; }
  std::string kernel() const override { return on_card_.device.kernel_name(); }
  int64_t batch_rows() const override { return rows_at_once(*plan_, on_card_); }

  std::unique_ptr<Worker> make_worker() const override {
    refuse_if_forked();
    return std::make_unique<GpuWorker>(*plan_, lanes_, batch_rows());
  }

 private:
  std::shared_ptr<const Plan> plan_;
  std::string name_;
  DevicePlan on_card_;
  mutable LanePool lanes_;
};

}  // namespace

std::unique_ptr<Engine> open_engine(std::shared_ptr<const Plan> plan, const Device& device,
                                    std::string name, int threads) {
  return std::make_unique<GpuEngine>(std::move(plan), device, std::move(name), threads);
}

}  // namespace ringsum::gpu
