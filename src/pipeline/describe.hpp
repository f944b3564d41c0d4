// Gathers what an output says about its run.
#pragma once

#include "output/description.hpp"
#include "pipeline/job.hpp"
#include "plan/plan.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

Description describe(const Options& options, const Job& job, const Plan& plan);

}  // namespace ringsum
