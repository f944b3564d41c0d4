// Datasets whose bytes we read by offset and decode ourselves, outside libhdf5's lock.
#pragma once

#include "source/hdf5/layout.hpp"

namespace ringsum::hdf5 {

StackPointer chunked_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches);
StackPointer contiguous_stack(const Node& dataset, const Layout& layout);

}  // namespace ringsum::hdf5
