// Gives each row its point in a map.
#pragma once

#include "common/notify.hpp"
#include "output/map_layout.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

// The rows fill it in order.
MapLayout place_by_sizes(const MapShape& shape, bool snake);

struct MapCoordinate {
  MapAxis of_rows;        // with a value for each row; NaN if it has none
  bool is_count = false;  // exact, unlike a motor's readings
};

// Finds the grid that the rows lie on, and names its empty points. Throws InputError if there is no
// grid, or if two rows share a point.
MapLayout place_by_values(const MapCoordinate& slow, const MapCoordinate& fast,
                          const Notify& notify);

}  // namespace ringsum
