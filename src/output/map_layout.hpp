// Which row lies at each point of a map.
#pragma once

#include <cstdint>
#include <vector>

#include "ringsum/result.hpp"

namespace ringsum {

struct MapLayout : MapPlacement {
  bool snake = false;          // in a map by sizes, odd lines run backwards
  std::vector<int64_t> point;  // for each row, its place in `row`; -1 if it has none

  bool is_by_sizes() const { return slow.name.empty(); }
  int64_t lines() const { return std::ssize(slow.values); }
  int64_t line_length() const { return std::ssize(fast.values); }
};

}  // namespace ringsum
