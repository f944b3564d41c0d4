#include "engine/gpu/workspace.hpp"

#include <algorithm>
#include <chrono>

namespace ringsum::gpu {

namespace {

constexpr int64_t bytes_for_each_sum = 56;

// The part of a reducer's buffer that does not grow with the batch.
int64_t fixed_work_bytes(const Plan& plan, const DevicePlan& on_card) {
  const int64_t for_sums = plan.recipe.frames_per_row > 1 ? sizeof(PixelSum) + 8 : 0;
  return on_card.entries * int64_t{sizeof(float)} + plan.pixels() * for_sums;
}

}  // namespace

// A worker reads nothing while it waits for a batch's end, so batches are long. Its sums limit them
// for cakes.
int64_t rows_at_once(const Plan& plan) {
  const int64_t most = is_single_pass(plan.recipe) ? 128 : 16;
  const int64_t rows = std::min(most, (int64_t{1} << 21) / plan.bins());
  return std::max<int64_t>(rows / plan.recipe.frames_per_row, 1);
}

int64_t rows_at_once(const Plan& plan, const DevicePlan& on_card) {
  constexpr int64_t tallies_and_padding = 4 << 20;
  const int64_t room = int64_t(on_card.device.most_buffer_bytes()) - tallies_and_padding -
                       fixed_work_bytes(plan, on_card);
  return std::clamp<int64_t>(room / (plan.bins() * bytes_for_each_sum), 1, rows_at_once(plan));
}

int most_lanes(const Plan& plan, const DevicePlan& on_card) {
  constexpr int64_t enough = 32;  // twice the readers that fill PCIe 5
  // An upload and its index, at the usual size or for a large frame, and a whole image.
  int64_t bytes = std::max(int64_t{96} << 20, 12 * plan.pixels()) + 8 * plan.pixels();
  bytes += rows_at_once(plan, on_card) * plan.bins() * bytes_for_each_sum;
  bytes += fixed_work_bytes(plan, on_card);
  const auto room = int64_t(on_card.device.memory_bytes() / 2 - on_card.memory.size);
  return int(std::clamp<int64_t>(room / bytes, 1, enough));
}

Lane::Lane(const Plan& plan, const DevicePlan& on_card, CopyChoice& choice)
    : queue(on_card.device.make_queue()),
      uploader(plan, on_card.device, *queue, choice),
      reducer(plan, on_card, *queue, rows_at_once(plan, on_card)) {}

// After an exception the card may still be using the buffers.
Lane::~Lane() {
  try {
    if (!is_forked()) queue->wait();
  } catch (const DeviceError&) {
    // A card that is lost uses nothing.
  }
}

LanePool::LanePool(const Plan& plan, const DevicePlan& on_card)
    : plan_(plan), on_card_(on_card), available_(most_lanes(plan, on_card)) {
  idle_.reserve(available_);
}

LanePool::Loan::Loan(LanePool& pool, double& seconds_waited) : pool_(pool) {
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(pool.mutex_);
  pool.returned_.wait(lock, [&] { return pool.available_ > 0; });
  seconds_waited += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  --pool.available_;
  if (pool.idle_.empty()) return;
  lane_ = std::move(pool.idle_.back());
  pool.idle_.pop_back();
}

LanePool::Loan::~Loan() {
  if (!is_sound_) lane_.reset();
  const std::scoped_lock lock(pool_.mutex_);
  if (lane_) pool_.idle_.push_back(std::move(lane_));
  ++pool_.available_;
  pool_.returned_.notify_one();
}

Lane& LanePool::Loan::lane() {
  if (!lane_) lane_ = std::make_unique<Lane>(pool_.plan_, pool_.on_card_, pool_.choice_);
  return *lane_;
}

}  // namespace ringsum::gpu
