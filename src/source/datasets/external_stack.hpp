// Datasets whose pixels lie in raw files. We read those ourselves, since libhdf5 seeks them in the
// working directory, and puts zeros in place of what a short one lacks.
#pragma once

#include "hdf5/layout.hpp"

namespace ringsum::hdf5 {

// Throws Error.
StackPointer external_stack(const Node& dataset, const Layout& layout);

}  // namespace ringsum::hdf5
