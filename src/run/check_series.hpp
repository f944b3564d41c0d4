// Refuses a job whose rows would mix what does not belong together.
#pragma once

#include <string>
#include <vector>

#include "run/job.hpp"

namespace ringsum {

// Throws InputError if a sum or a line of the map would mix scans, or if one axis would serve two
// geometries. `options.trust` lets either through.
void check_series(const Options& options, const Job& job);

// Throws InputError if these changes, from an earlier job to this one, spoil a geometry that was
// given for both.
void check_shared_geometry(const Options& options, const std::vector<GeometryChange>& changes);

// The change and its remedies.
std::string refusal_of(const GeometryChange& change);

}  // namespace ringsum
