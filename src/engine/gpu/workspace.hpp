// One thread's way to a card: a queue, and the buffers that its work uses.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/batch_rows.hpp"
#include "engine/gpu/reducer.hpp"
#include "engine/gpu/uploader.hpp"

namespace ringsum::gpu {

// Fewer where the device allows only small buffers.
int64_t rows_at_once(const Plan& plan, const DevicePlan& on_card);
// On a device without that limit.
int64_t rows_at_once(const Plan& plan);
// As many as can help, and fit into half of the card's memory.
int most_lanes(const Plan& plan, const DevicePlan& on_card);

// The card overlaps the copies and kernels of different lanes.
struct Lane {
  Lane(const Plan& plan, const DevicePlan& on_card, CopyChoice& choice);
  ~Lane();

  std::unique_ptr<Queue> queue;
  Uploader uploader;
  Reducer reducer;
};

// Workers borrow a lane for each batch, so that a host with many cores cannot exhaust a small card.
class LanePool {
 public:
  LanePool(const Plan& plan, const DevicePlan& on_card);

  // A lane that is not given back is in an unknown state, and is destroyed.
  class Loan {
   public:
    // Adds the time spent waiting for a free lane to `seconds_waited`.
    Loan(LanePool& pool, double& seconds_waited);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Lane& lane();
    void give_back() { is_sound_ = true; }

   private:
    LanePool& pool_;
    std::unique_ptr<Lane> lane_;
    bool is_sound_ = false;
  };

 private:
  const Plan& plan_;
  const DevicePlan& on_card_;
  CopyChoice choice_;
  std::mutex mutex_;
  std::condition_variable returned_;
  int available_;
  std::vector<std::unique_ptr<Lane>> idle_;
};

}  // namespace ringsum::gpu
