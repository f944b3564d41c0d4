// The engine on one card, through either API.
#include <algorithm>
#include <atomic>
#include <chrono>
#include <optional>
#include <utility>

#include "engine/batch_rows.hpp"
#include "engine/gpu/workspace.hpp"

namespace ringsum::gpu {
namespace {

class GpuEngine final : public Engine {
 public:
  GpuEngine(std::shared_ptr<const Plan> plan, std::shared_ptr<WorkspacePool> pool, std::string name,
            int threads, int64_t most_card_bytes)
      : plan_(std::move(plan)),
        pool_(std::move(pool)),
        name_(std::move(name)),
        threads_(threads),
        most_card_bytes_(most_card_bytes) {}

  std::string device() const override { return name_; }
  std::string kernel() const override { return pool_->device().kernel_name(); }
  void prepare(BatchKind kind) const override { on_card(is_single_pass(kind)); }
  int64_t card_bytes() const override { return card_bytes_; }
  std::unique_ptr<Worker> make_worker() const override;

  int64_t batch_rows(int64_t frames_per_row) const override {
    const BatchKind kind{frames_per_row > 1};
    return std::clamp<int64_t>(most_batch_frames / frames_per_row, 1,
                               size_for(kind, is_single_pass(kind)).capacity.rows);
  }

  // `pinned` takes the batch's chunks. Returns the seconds that it waited, for a workspace or for
  // the card.
  double integrate(const Batch& batch, Memory& pinned) const {
    refuse_if_forked();
    grow(pool_->device(), pinned, most_chunk_bytes(*plan_, batch), true);
    const std::span chunk_bytes(pinned.pinned_bytes(), pinned.size);
    const bool single_pass = is_single_pass(batch.kind());
    double waited = integrate(batch, single_pass, chunk_bytes);
    if (!batch.has_pieces && std::ranges::any_of(batch.outcomes, &FrameOutcome::may_be_negative)) {
      has_met_negatives_ = true;
      waited += integrate(batch, false, chunk_bytes);
    }
    blank_failed_rows(*plan_, batch);
    return waited;
  }

 private:
  // The Poisson variance of a sum is the sum of its frames' only if none has a negative pixel.
  bool is_single_pass(BatchKind kind) const {
    if (has_met_negatives_ && kind.adds_frames && !kind.has_pieces) return false;
    return takes_single_pass(*plan_, kind);
  }

  double integrate(const Batch& batch, bool single_pass, std::span<uint8_t> chunk_bytes) const {
    const DevicePlan& weights = on_card(single_pass);
    const WorkspaceSize size = size_for(batch.kind(), single_pass);
    const auto start = std::chrono::steady_clock::now();
    WorkspacePool::Loan loan(*pool_, size.bytes, most_card_bytes_ - card_bytes_);
    const std::chrono::duration<double> for_loan = std::chrono::steady_clock::now() - start;

    Workspace& workspace = loan.workspace();
    const double waited_before = workspace.queue->seconds_waited();
    std::vector<int64_t> row_ends;
    for (int64_t first = 0; first < batch.rows(); first += size.capacity.rows) {
      const int64_t end = std::min(batch.rows(), first + size.capacity.rows);
      const Batch part = rows_of(*plan_, batch, first, end, row_ends);
      workspace.uploader.begin(*plan_, size.upload_bytes);
      workspace.reducer.begin(weights, part, size.capacity);
      upload_frames(workspace, part);
      workspace.reducer.finish();
      workspace.uploader.release_frames();
      chunk_bytes = workspace.reducer.store(chunk_bytes);
    }
    loan.give_back();
    return for_loan.count() + workspace.queue->seconds_waited() - waited_before;
  }

  const DevicePlan& on_card(bool single_pass) const {
    refuse_if_forked();
    return on_card_[single_pass].get([&] {
      auto made = std::make_unique<DevicePlan>(*plan_, pool_->device(), single_pass, threads_);
      card_bytes_ += int64_t(made->memory.size);
      return made;
    });
  }

  WorkspaceSize size_for(BatchKind kind, bool single_pass) const {
    return {*plan_, kind, single_pass, pool_->device(), most_card_bytes_ - card_bytes_};
  }

  void upload_frames(Workspace& workspace, const Batch& batch) const {
    Uploader& uploader = workspace.uploader;
    for (int64_t index = 0; index < std::ssize(batch.outcomes); ++index) {
      const std::optional<EncodedFrame> frame = open_frame(plan_->pixels(), batch, index);
      if (!frame) continue;
      if (!uploader.fits(*frame)) workspace.reducer.add(uploader.send());
      try {
        uploader.add(*frame, index);
      } catch (const FrameError& error) {
        record_failure(batch.outcomes[index], error);
      }
    }
    if (!uploader.empty()) workspace.reducer.add(uploader.send());
  }

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<WorkspacePool> pool_;
  std::string name_;
  int threads_;
  int64_t most_card_bytes_;
  Lazy<DevicePlan> on_card_[2];  // bin by bin, and for a single pass
  mutable std::atomic<int64_t> card_bytes_ = 0;
  mutable std::atomic<bool> has_met_negatives_ = false;
};

class GpuWorker final : public Worker {
 public:
  explicit GpuWorker(const GpuEngine& engine) : engine_(engine) {}
  void integrate(const Batch& batch) override { waited_ += engine_.integrate(batch, chunk_bytes_); }
  double seconds_waited() const override { return waited_; }

 private:
  const GpuEngine& engine_;
  Memory chunk_bytes_;  // pinned
  double waited_ = 0;
};

std::unique_ptr<Worker> GpuEngine::make_worker() const {
  refuse_if_forked();
  return std::make_unique<GpuWorker>(*this);
}

}  // namespace

std::unique_ptr<Engine> open_engine(std::shared_ptr<const Plan> plan,
                                    std::shared_ptr<WorkspacePool> pool, std::string name,
                                    int threads, int64_t most_card_bytes) {
  return std::make_unique<GpuEngine>(std::move(plan), std::move(pool), std::move(name), threads,
                                     most_card_bytes);
}

}  // namespace ringsum::gpu
