// A plan's copy on a card, in the form that the kernels read.
#pragma once

#include "engine/gpu/device.hpp"
#include "plan/plan.hpp"

namespace ringsum::gpu {

struct DevicePlan {
  DevicePlan(const Plan& plan, const Device& card, int threads);

  const Device& device;
  Memory memory;
  PlanLayout layout{};
  uint32_t entries = 0;  // of all bins, if they are taken one by one
};

}  // namespace ringsum::gpu
