// What cannot go into one row.
#pragma once

#include "run/merge_job.hpp"

namespace ringsum {

// Needs the job's poses and recipes, but no plan. Throws InputError.
void check_merge(const Options& options, const Job& job, const MergeJob& merge);

// Each --motor must feed some goniometer. Throws InputError.
void check_motors(const std::vector<Options>& detectors);

}  // namespace ringsum
