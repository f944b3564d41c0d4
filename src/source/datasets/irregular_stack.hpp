// Virtual datasets whose mappings are not rectangles. libhdf5 reads them, and we find the places
// where it would put the fill value.
#pragma once

#include "hdf5/mapping.hpp"
#include "source/hdf5/opener.hpp"

namespace ringsum::hdf5 {

// Needs the Lock. Throws InputError or Error.
StackPointer irregular_stack(const Node& dataset, const Layout& layout,
                             std::vector<Mapping> mappings, Opener& opener,
                             const std::shared_ptr<Caches>& caches);

}  // namespace ringsum::hdf5
