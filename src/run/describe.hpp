// Gathers what an output says about its run.
#pragma once

#include "output/description.hpp"
#include "plan/plan.hpp"
#include "ringsum/options.hpp"
#include "run/job.hpp"

namespace ringsum {

Description describe(const Options& options, const Job& job, const Plan& plan);

}  // namespace ringsum
