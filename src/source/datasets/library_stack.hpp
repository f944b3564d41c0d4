// Datasets that libhdf5 decodes for us, one thread at a time.
#pragma once

#include "hdf5/layout.hpp"

namespace ringsum::hdf5 {

// Gives libhdf5 our decoders, so that it needs no plugins for them.
void lend_filters();
// For a process in which other code uses the same libhdf5. Our filters cannot encode, so they are
// then lent only where it has none. Call it before anything is read.
void yield_to_other_filters(bool yields);

// One plane, which is the last `axes` axes, as little-endian samples of `type`. Throws Error.
PooledBuffer read_plane(const Node& dataset, const SampleType& type, int64_t plane,
                        size_t axes = 2);

StackPointer library_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches);

}  // namespace ringsum::hdf5
