// A card's queues and buffers, which serve every plan.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/gpu/reducer.hpp"
#include "engine/gpu/uploader.hpp"

namespace ringsum::gpu {

// One thread's queue, and the buffers that its work uses, which only grow. The card overlaps the
// copies and kernels of different workspaces.
struct Workspace {
  Workspace(const Device& device, CopyChoice& choice);
  ~Workspace();

  int64_t card_bytes() const { return uploader.card_bytes() + reducer.card_bytes(); }

  std::unique_ptr<Queue> queue;
  Uploader uploader;
  Reducer reducer;
};

// A worker reads nothing while it waits for a batch's end, so batches are long.
constexpr int64_t most_batch_frames = 128;

// How batches of one kind fit into the bytes that a plan's weights leave.
struct WorkspaceSize {
  WorkspaceSize(const Plan& plan, BatchKind kind, bool single_pass, const Device& device,
                int64_t spare_bytes);

  Capacity capacity;
  int64_t upload_bytes;
  int64_t bytes;  // that a workspace then needs on the card
};

// Workers borrow a workspace for each batch, so that a host with many cores cannot exhaust a small
// card. Thread-safe.
class WorkspacePool {
 public:
  static constexpr int most_workspaces = 32;  // twice the threads that fill PCIe 5

  // `device` outlives the pool.
  explicit WorkspacePool(const Device& device) : device_(device) { idle_.reserve(most_workspaces); }
  const Device& device() const { return device_; }

  // A workspace that is not given back is in an unknown state, and is destroyed.
  class Loan {
   public:
    // Waits until a workspace of `bytes` fits into `most_bytes` beside those on loan, or none is.
    // Idle ones that do not fit are freed.
    Loan(WorkspacePool& pool, int64_t bytes, int64_t most_bytes);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Workspace& workspace();
    void give_back() { is_sound_ = true; }

   private:
    WorkspacePool& pool_;
    std::unique_ptr<Workspace> workspace_;
    int64_t bytes_;
    bool is_sound_ = false;
  };

 private:
  const Device& device_;
  CopyChoice choice_;
  std::mutex mutex_;
  std::condition_variable returned_;
  int loans_ = 0;
  int64_t lent_bytes_ = 0;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

std::unique_ptr<Engine> open_engine(std::shared_ptr<const Plan> plan,
                                    std::shared_ptr<WorkspacePool> pool, std::string name,
                                    int threads, int64_t most_card_bytes);

}  // namespace ringsum::gpu
