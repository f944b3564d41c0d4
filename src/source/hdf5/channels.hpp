// Datasets that hold several images for each frame: thresholds, or the detector's modules.
#pragma once

#include <optional>
#include <string>

#include "source/files/scan.hpp"
#include "source/hdf5/opener.hpp"

namespace ringsum::hdf5 {

// Empty unless a file names just `count` of them.
std::vector<std::string> channel_names(std::span<const Site> sites, int64_t count);

// Puts the modules of each frame one above the other, if an axis runs over them. Returns whether
// one does.
bool stack_modules(std::span<const Site> sites, const Node& frames, Opener& opener, Scan& scan);

// Narrows the scan's ranges to one channel, if they have channels. Throws InputError if there is
// no telling which is meant.
void choose_channel(std::span<const Site> sites, const Node& frames,
                    const std::optional<std::string>& wanted, Scan& scan);

}  // namespace ringsum::hdf5
