// Virtual datasets. We follow their mappings ourselves, since libhdf5 puts the fill value in place
// of a source that it cannot open, and says nothing.
#pragma once

#include "source/hdf5/opener.hpp"

namespace ringsum::hdf5 {

// Throws InputError or Error.
StackPointer virtual_stack(const Node& dataset, const Layout& layout, Opener& opener,
                           const std::shared_ptr<Caches>& caches);

// For a dataset of any shape: why one of its sources cannot be had, if it is virtual. Throws Error.
std::string lost_virtual_source(const Node& dataset);

}  // namespace ringsum::hdf5
