// What a frame's overloads look like. Each list holds the numbers of pixels, ascending.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "plan/plan.hpp"

namespace ringsum {

// Leaves out gaps and dead modules, which are straight.
std::vector<uint32_t> without_gaps(const std::vector<uint32_t>& pixels, const Plan& plan);

// A pixel of a long patch that is curved or slants, as a piece of a ring is, and a spot is not.
std::optional<uint32_t> find_arc(const std::vector<uint32_t>& pixels, int64_t columns);

}  // namespace ringsum
