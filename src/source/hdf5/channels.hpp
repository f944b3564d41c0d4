// Datasets that hold several images, such as thresholds, for each frame.
#pragma once

#include <optional>
#include <string>

#include "source/hdf5/node.hpp"
#include "source/scan.hpp"

namespace ringsum::hdf5 {

// Narrows the scan's stretches to one channel, if they have channels. `group` holds the dataset.
// Throws InputError if there is no telling which is meant.
void choose_channel(const Node& group, const std::optional<std::string>& wanted, Scan& scan);

}  // namespace ringsum::hdf5
