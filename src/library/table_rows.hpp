// Writing rows into a Table, on the host or on a card.
#pragma once

#include <cstdint>

#include "ringsum/result.hpp"

namespace ringsum {

// Rows first, first + step and so on of a table, where step is 1 or -1.
struct RowRun {
  int64_t first = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// `values` has a row every `pitch` floats. A card gets them in one copy. Throws RunError.
void put_rows(const Table& table, RowRun rows, const float* values, int64_t pitch);
// Fills them with NaN. Throws RunError.
void blank_rows(const Table& table, RowRun rows);

}  // namespace ringsum
