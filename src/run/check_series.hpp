// Refuses a job whose rows would mix what does not belong together.
#pragma once

#include <string>

#include "run/job.hpp"

namespace ringsum {

// Throws InputError if a sum or a line of the map would mix scans, or if one axis would serve two
// geometries. `options.trust` lets either through.
void check_series(const Options& options, const Job& job);

// The change and its remedies.
std::string refusal_of(const GeometryChange& change);

}  // namespace ringsum
