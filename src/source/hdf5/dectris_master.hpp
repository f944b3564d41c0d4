// The master file of DECTRIS's first FileWriter format: one link for each data file, and no record
// of how many frames an absent one held.
#pragma once

#include "source/files/scan.hpp"
#include "source/hdf5/opener.hpp"

namespace ringsum::hdf5 {

// Fills in the scan's ranges from the group of links. Throws InputError.
void read_numbered_links(const Node& group, const Node& detector, Opener& opener, Scan& scan);

}  // namespace ringsum::hdf5
