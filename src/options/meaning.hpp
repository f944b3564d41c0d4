// Options that several fields hold between them.
#pragma once

#include <vector>

#include "ringsum/options.hpp"

namespace ringsum {

// What --merge or --sum says; by default, a frame to each row.
FrameGroup row_group(const Options& options);

// All that are given, as sources or as arrays. They multiply.
std::vector<PerFrame> monitors_of(const Options& options);

// Whether a row has more than one dimension: a cake, another second axis, sectors or regions.
bool has_second_dimension(const Options& options);

}  // namespace ringsum
