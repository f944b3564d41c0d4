// Cheetah, CrystFEL and others mark the good pixels. Read the other way round, such a mask leaves
// the bad ones, which do not look like a region that anybody would choose.
#pragma once

#include <optional>
#include <string>

#include "common/image.hpp"

namespace ringsum {

// What the pixels that `mask` leaves look like, if they look like a detector's faults. `dead` marks
// the pixels that are known to measure nothing, and may be empty.
std::optional<std::string> leaves_only_faults(const Mask& mask, const Mask& dead);

}  // namespace ringsum
