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

WorkspaceSize::WorkspaceSize(const Plan& plan, BatchKind kind, bool single_pass,
                             const Device& device, int64_t spare_bytes) {
  const int64_t bins = plan.bins(), pixels = plan.pixels();
  // The reducer's buffers have a part for each row, one for each frame, and a fixed one. A value
  // and its error are floats, then compressed blocks, and then a chunk.
  int64_t row_bytes = bins * int64_t(kind.wants_sums ? sizeof(CardMoments) : 25);
  const int64_t frame_bytes = single_pass ? bins * int64_t{2 * sizeof(Real) + sizeof(BinTotals)}
                                          : (pixels + tile_pixels) * int64_t{sizeof(float)};
  int64_t fixed = int64_t{8} << 20;  // the frames' counts and overloads, and padding
  if (kind.adds_frames && single_pass) row_bytes += bins * int64_t{sizeof(RowTotals)} + pixels / 8;
  if (kind.adds_frames && !single_pass) fixed += pixels * int64_t{sizeof(PixelSum) + sizeof(Share)};
  if (kind.has_variances) fixed += pixels * int64_t{sizeof(float)};
  // A thread's copies wait for the kernels of its last upload, so long ones keep the bus busier.
  const auto most_buffer = int64_t(device.most_buffer_bytes());
  upload_bytes =
      std::clamp<int64_t>(std::min(spare_bytes / 256, most_buffer / 5), 18 << 20, 48 << 20);
  // An upload and its index, at that size or for a large frame, and an image with its planes.
  const int64_t others = std::max(upload_bytes * 16 / 3, 12 * pixels) + 8 * pixels;

  const auto fitting = [](int64_t total, int64_t each) {
    return std::clamp<int64_t>(total / each, 1, most_batch_frames);
  };
  capacity.rows = fitting(6 << 20, bins);
  capacity.frames =
      single_pass ? fitting(2 << 20, bins) : fitting(40 << 20, std::max(pixels, bins));
  if (kind.has_variances) capacity.frames = 1;
  // remove_never_valid gives each row the place of a frame.
  if (kind.adds_frames && single_pass) capacity.rows = capacity.frames;

  constexpr int64_t wanted_workspaces = 8;
  const int64_t most = std::min(most_buffer - fixed - 4 * pixels,
                                (spare_bytes - others - fixed) / wanted_workspaces);
  const auto varying = [&] { return capacity.rows * row_bytes + capacity.frames * frame_bytes; };
  while (varying() > most && capacity.rows + capacity.frames > 2) {
    capacity = {(capacity.rows + 1) / 2, (capacity.frames + 1) / 2};
  }
  bytes = others + fixed + varying();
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
