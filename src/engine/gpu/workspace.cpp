#include "engine/gpu/workspace.hpp"

#include <algorithm>

namespace ringsum::gpu {

Workspace::Workspace(const Device& device, CopyChoice& choice)
    : queue(device.make_queue()), uploader(device, *queue, choice), reducer(device, *queue) {}

// After an exception the card may still be using the buffers.
Workspace::~Workspace() {
  try {
    if (!is_forked()) queue->wait();
  } catch (const DeviceError&) {
    // A card that is lost uses nothing.
  }
}

WorkspaceSize::WorkspaceSize(const Plan& plan, BatchKind kind, const Device& device,
                             int64_t spare_bytes) {
  const bool single_pass = takes_single_pass(plan, kind);
  // The reducer's work buffer: a part for each row, and a fixed one.
  const int64_t row_bytes = plan.bins() * int64_t(kind.wants_sums ? sizeof(CardMoments) : 56);
  int64_t fixed = int64_t{4} << 20;  // the frames' counts and overloads
  if (kind.adds_frames) fixed += plan.pixels() * int64_t{sizeof(PixelSum) + sizeof(Share)};
  if (kind.has_variances) fixed += plan.pixels() * int64_t{sizeof(float)};
  for (const Plan::Band& band : plan.bands) {
    if (!single_pass) fixed += std::ssize(band.weights) * int64_t{sizeof(float)};
  }
  // An upload and its index, at the usual size or for a large frame, and a whole image.
  const int64_t others = std::max(int64_t{96} << 20, 12 * plan.pixels()) + 8 * plan.pixels();

  // A worker reads nothing while it waits for a batch's end, so batches are long, but for cakes.
  const int64_t wanted = std::min<int64_t>(single_pass ? 128 : 16, (1 << 21) / plan.bins());
  const int64_t most = std::min(int64_t(device.most_buffer_bytes()), spare_bytes - others);
  rows = std::max<int64_t>(std::min(wanted, (most - fixed) / row_bytes), 1);
  bytes = others + fixed + rows * row_bytes;
}

WorkspacePool::Loan::Loan(WorkspacePool& pool, int64_t bytes, int64_t most_bytes)
    : pool_(pool), bytes_(bytes) {
  std::unique_lock lock(pool.mutex_);
  pool.returned_.wait(lock, [&] {
    return pool.loans_ == 0 ||
           (pool.loans_ < most_workspaces && pool.lent_bytes_ + bytes <= most_bytes);
  });
  int64_t spare = std::max(most_bytes - pool.lent_bytes_, bytes);
  while (!workspace_ && !pool.idle_.empty()) {
    // Another plan may have made it larger than fits.
    if (pool.idle_.back()->card_bytes() <= spare) workspace_ = std::move(pool.idle_.back());
    pool.idle_.pop_back();
  }
  if (workspace_) bytes_ = std::max(bytes, workspace_->card_bytes());
  spare -= bytes_;
  std::erase_if(pool.idle_, [&](const auto& idle) { return (spare -= idle->card_bytes()) < 0; });
  ++pool.loans_;
  pool.lent_bytes_ += bytes_;
}

WorkspacePool::Loan::~Loan() {
  if (!is_sound_) workspace_.reset();
  const std::scoped_lock lock(pool_.mutex_);
  if (workspace_) pool_.idle_.push_back(std::move(workspace_));
  --pool_.loans_;
  pool_.lent_bytes_ -= bytes_;
  pool_.returned_.notify_all();
}

Workspace& WorkspacePool::Loan::workspace() {
  if (!workspace_) workspace_ = std::make_unique<Workspace>(pool_.device_, pool_.choice_);
  return *workspace_;
}

}  // namespace ringsum::gpu
