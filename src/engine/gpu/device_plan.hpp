// A plan's copy on a card, in the form that the kernels read.
#pragma once

#include <vector>

#include "engine/error_rules.hpp"
#include "engine/gpu/device.hpp"
#include "plan/plan.hpp"

namespace ringsum::gpu {

// Otherwise such a batch goes bin by bin.
bool takes_single_pass(const Plan& plan, BatchKind kind);

// For one of those two ways.
struct DevicePlan {
  DevicePlan(const Plan& host, const Device& device, bool single_pass, int threads);

  const Plan& plan;
  bool is_single_pass;
  Memory memory;
  PlanLayout layout{};
  std::vector<uint32_t> reduction_entries;  // bin by bin: how many weights each has
};

ReductionLayout reduction_layout(const ErrorRules& rules, bool float64);

}  // namespace ringsum::gpu
