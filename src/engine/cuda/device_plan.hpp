// A plan's copy on the current card.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cuda/launch.hpp"
#include "engine/cuda/runtime.hpp"
#include "plan/plan.hpp"

namespace ringsum::cuda {

class DevicePlan {
 public:
  DevicePlan(const Plan& plan, int threads);
  const PlanView& view() const { return view_; }

 private:
  template <class T>
  T* allocate(size_t count);
  template <class T>
  const T* upload(std::span<const T> values);
  void upload_by_pixel(const Plan& plan, int threads);
  void upload_by_tile(const Plan& plan, int threads);
  void upload_by_bin(const Plan& plan, int threads);

  std::vector<DeviceArray<uint8_t>> arrays_;
  PlanView view_{};
};

}  // namespace ringsum::cuda
