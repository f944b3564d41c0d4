// Tells a folder's series from the masks, darks and previews beside it.
#pragma once

#include <span>

#include "source/files/candidates.hpp"

namespace ringsum {

// Marks the rest as left out. Throws InputError if more than one thing could be the series.
void keep_folders_series(std::span<Candidate> folder);

}  // namespace ringsum
