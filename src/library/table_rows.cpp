#include "library/table_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "engine/cuda/card_memory.hpp"
#include "engine/engine.hpp"
#include "ringsum/error.hpp"

namespace ringsum {

void put_rows(const Table& table, RowRun rows, const float* values, int64_t pitch) try {
  if (!table.card) {
    for (int64_t row = 0; row < rows.count; ++row) {
      std::copy_n(values + row * pitch, table.bins, table[rows.first + row * rows.step].begin());
    }
    return;
  }
  const int64_t stride = rows.step * table.stride;
  std::vector<float> reversed;  // as CUDA copies only towards higher addresses
  if (stride < 0) {
    reversed.resize(rows.count * table.bins);
    put_rows({reversed.data(), rows.count, table.bins}, {rows.count - 1, -1, rows.count}, values,
             pitch);
    values = reversed.data();
    pitch = table.bins;
    rows.first += (rows.count - 1) * rows.step;
  }
  gpu::copy_rows_to_card(table.card->index, table[rows.first].data(),
                         std::abs(stride) * sizeof(float), values, pitch * sizeof(float),
                         table.bins * sizeof(float), rows.count);
} catch (const DeviceError& error) {
  throw RunError(fmt::format("the buffer on the GPU could not be filled: {}", error.what()));
}

void blank_rows(const Table& table, RowRun rows) {
  constexpr int64_t values_at_once = 1 << 18;
  const int64_t at_once = std::clamp<int64_t>(values_at_once / table.bins, 1, rows.count);
  const std::vector blank(at_once * table.bins, std::numeric_limits<float>::quiet_NaN());
  for (int64_t done = 0; done < rows.count; done += at_once) {
    put_rows(table,
             {rows.first + done * rows.step, rows.step, std::min(at_once, rows.count - done)},
             blank.data(), table.bins);
  }
}

}  // namespace ringsum
