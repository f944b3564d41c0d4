// Datasets that libhdf5 decodes for us, one thread at a time.
#pragma once

#include "source/hdf5/layout.hpp"

namespace ringsum::hdf5 {

// Gives libhdf5 our decoders, so that it needs no plugins for them.
void lend_filters();
// For a process in which other code uses the same libhdf5. Our filters cannot encode, so they are
// then lent only where it has none. Call it before anything is read.
void yield_to_other_filters(bool yields);

// One plane as little-endian samples of `type`. Throws Error.
PooledBuffer read_plane(const Node& dataset, const SampleType& type, int64_t plane);

// A source of a virtual dataset, and the planes that it may contribute to.
struct Dependency {
  StackPointer source;
  int64_t first_plane = 0;
  int64_t last_plane = 0;
};

StackPointer library_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches,
                           std::vector<Dependency> dependencies = {});

}  // namespace ringsum::hdf5
