// An Integrator's plan, which is no part of the public interface.
#pragma once

#include "plan/plan.hpp"
#include "ringsum/integrator.hpp"

namespace ringsum {

struct PlanAccess {
  // For frames of this shape in memory, taken one by one. Throws InputError.
  static std::shared_ptr<const Plan> plan(const Integrator& integrator, Shape frame,
                                          const Call& call);
};

}  // namespace ringsum
