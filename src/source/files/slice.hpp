#pragma once

#include <string>

#include "source/files/scan.hpp"

namespace ringsum {

// Keeps the frames that a NumPy slice takes; a stretch may be left with none. Throws InputError.
void narrow_to_slice(Scan& scan, const std::string& slice);

}  // namespace ringsum
