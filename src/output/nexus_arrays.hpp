// The datasets of a NeXus output that are not plain: chunked rows, and maps that view them.
#pragma once

#include "output/description.hpp"
#include "output/hdf5_node.hpp"
#include "output/row_store.hpp"

namespace ringsum::nexus {

// An empty dataset for a RowStore to fill.
Hdf5Node add_chunked(const Hdf5Node& parent, const RowLayout& layout);

// A virtual dataset that shows the rows of `source` as (slow, fast, ...). `path` is absolute.
Hdf5Node add_map_view(const Hdf5Node& parent, const std::string& path, const RowLayout& source,
                      const MapLayout& map);

}  // namespace ringsum::nexus
