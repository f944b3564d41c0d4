#include "library/memory_sink.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <numeric>

namespace ringsum {
namespace {

// Left untouched, so that the workers share the page faults.
Table new_table(int64_t rows, int64_t bins) {
  const std::shared_ptr<float[]> memory(new float[rows * bins]);
  return {memory.get(), rows, bins, bins, memory};
}

Table table_for(const Table& callers, int64_t rows, int64_t bins, const char* role) {
  if (callers.data == nullptr) return new_table(rows, bins);
  if (callers.rows != rows || callers.bins != bins) {
    throw InputError(
        fmt::format("the buffer for the {} has {} rows of {} bins, but the result has {} of {}",
                    role, callers.rows, callers.bins, rows, bins));
  }
  if (rows > 1 && std::abs(callers.stride) < bins) {
    throw InputError(fmt::format("the rows of the buffer for the {} overlap", role));
  }
  return callers;
}

// An engine's row holds the cake, and then the pattern.
void store(const float* row, const Table& first, const Table& second, int64_t place) {
  std::copy_n(row, first.bins, first[place].begin());
  if (second.data != nullptr) std::copy_n(row + first.bins, second.bins, second[place].begin());
}

}  // namespace

bool overlaps(const Table& table, std::span<const std::byte> bytes) {
  if (table.data == nullptr || table.rows < 1 || bytes.empty()) return false;
  constexpr intptr_t value_bytes = sizeof(float);
  const intptr_t row_bytes = table.bins * value_bytes;
  const intptr_t step = std::max(value_bytes, std::abs(table.stride) * value_bytes);
  // From the row at the lowest address.
  const intptr_t start =
      reinterpret_cast<intptr_t>(bytes.data()) -
      reinterpret_cast<intptr_t>(table[table.stride < 0 ? table.rows - 1 : 0].data());
  const intptr_t first_to_end_later = start < row_bytes ? 0 : (start - row_bytes) / step + 1;
  return first_to_end_later < table.rows && first_to_end_later * step < start + std::ssize(bytes);
}

MemorySink::MemorySink(const Options& options, const Call& call, const Plan& plan,
                       Grouping grouping, Result& result)
    : grouping_(grouping),
      snake_line_(options.snake && options.map ? options.map->fast : 0),
      result_(result) {
  const Axes& axes = plan.axes;
  const int64_t rows = grouping.rows();
  const int64_t bins = axes.cake_bins() > 0 ? axes.cake_bins() : axes.pattern_bins();
  const bool has_errors = plan.recipe.statistics.errors != ErrorModel::none;
  if (call.sigma.data != nullptr && !has_errors) {
    throw InputError("a buffer for the errors needs an error model: give --errors");
  }
  result.intensity = table_for(call.intensity, rows, bins, "intensity");
  if (has_errors) result.sigma = table_for(call.sigma, rows, bins, "errors");
  for (int64_t row = 0; call.sigma.data != nullptr && row < rows; ++row) {
    if (overlaps(call.intensity, std::as_bytes(call.sigma[row]))) {
      throw InputError("the buffers for the intensity and for the errors overlap");
    }
  }
  if (bins < axes.bins()) {
    result.intensity_1d = new_table(rows, axes.pattern_bins());
    if (has_errors) result.sigma_1d = new_table(rows, axes.pattern_bins());
  }
  result.status.assign(grouping.frames, FrameStatus::not_yet_done);
  result.invalid_pixels.assign(grouping.frames, 0);
  result.overloads.assign(grouping.frames, 0);
}

int64_t MemorySink::place(int64_t row) const {
  if (snake_line_ == 0 || row / snake_line_ % 2 == 0) return row;
  return row + snake_line_ - 1 - 2 * (row % snake_line_);
}

void MemorySink::write(const Rows& rows) {
  const int64_t bins = result_.intensity.bins + result_.intensity_1d.bins;
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t at = place(rows.first + row);
    store(&rows.intensity[row * bins], result_.intensity, result_.intensity_1d, at);
    if (!rows.errors.empty()) store(&rows.errors[row * bins], result_.sigma, result_.sigma_1d, at);
  }
  const int64_t first_frame = grouping_.first_frame(rows.first);
  std::ranges::copy(rows.statuses, &result_.status[first_frame]);
  std::ranges::copy(rows.invalid_pixels, &result_.invalid_pixels[first_frame]);
  std::ranges::copy(rows.overloads, &result_.overloads[first_frame]);
}

int64_t MemorySink::overloads() const {
  return std::accumulate(result_.overloads.begin(), result_.overloads.end(), int64_t{0});
}

void MemorySink::close() {
  for (int64_t row = 0; row < grouping_.rows(); ++row) {
    if (result_.status[grouping_.first_frame(row)] != FrameStatus::not_yet_done) continue;
    for (const Table* table :
         {&result_.intensity, &result_.sigma, &result_.intensity_1d, &result_.sigma_1d}) {
      if (table->data == nullptr) continue;
      std::ranges::fill((*table)[place(row)], std::numeric_limits<float>::quiet_NaN());
    }
  }
}

}  // namespace ringsum
