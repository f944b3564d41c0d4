#include "library/memory_sink.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <mutex>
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

void describe_result(const ResultLayout& layout, const RowFacts& /*first*/, Result& result) {
  const std::vector<Axis>& axes = layout.reductions.front().axes;
  result.unit = axes.back().unit;
  result.radial = axes.back().centres;
  if (axes.size() > 1) result.azimuthal = axes.front().centres;
  result.wavelength = layout.wavelength;
}

MemorySink::MemorySink(ResultLayout layout, const RowFacts& first, const Call& call, Result& result)
    : layout_(std::move(layout)),
      result_(result),
      first_rows_(first.end.row),
      allocated_rows_(layout_.capacity.is_promised ? layout_.capacity.rows : first_rows_) {
  describe_result(layout_, first, result);
  if (call.sigma.data != nullptr && !layout_.reductions[0].has_errors()) {
    throw InputError("a buffer for the errors needs an error model: give --errors");
  }
  if ((call.intensity.data != nullptr || call.sigma.data != nullptr) &&
      !layout_.capacity.is_promised) {
    throw InputError("a buffer needs an input that says how many frames it will have");
  }
  const auto add = [&](const Reduction& reduction, const Call& given, Table& intensity,
                       Table& sigma) {
    intensity = table_for(given.intensity, allocated_rows_, reduction.bins(), "intensity");
    parts_.push_back({&intensity, false, reduction.first_bin});
    if (!reduction.has_errors()) return;
    sigma = table_for(given.sigma, allocated_rows_, reduction.bins(), "errors");
    parts_.push_back({&sigma, true, reduction.first_bin});
  };
  add(layout_.reductions[0], call, result.intensity, result.sigma);
  for (const Reduction& reduction : layout_.reductions) {
    if (reduction.name == pattern_of_cake) add(reduction, {}, result.intensity_1d, result.sigma_1d);
  }
  for (int64_t row = 0; call.sigma.data != nullptr && row < allocated_rows_; ++row) {
    if (overlaps(call.intensity, std::as_bytes(call.sigma[row]))) {
      throw InputError("the buffers for the intensity and for the errors overlap");
    }
  }
  MemorySink::grow(first);
}

void MemorySink::grow(const RowFacts& facts) {
  const std::scoped_lock lock(moving_);
  const ListPlaces shown = lengths_shown(layout_, facts);
  const bool moves = shown.row > allocated_rows_;
  if (moves) allocated_rows_ = std::max(shown.row, 2 * allocated_rows_);
  for (const Part& part : parts_) {
    Table& table = *part.table;
    if (moves) {
      Table larger = new_table(allocated_rows_, table.bins);
      std::memcpy(larger.data, table.data, table.rows * table.bins * sizeof(float));
      table = std::move(larger);
    }
    table.rows = shown.row;
  }
  result_.status.resize(shown.frame, FrameStatus::not_yet_done);
  result_.invalid_pixels.resize(shown.frame);
  result_.overloads.resize(shown.frame);
}

int64_t MemorySink::place(int64_t row) const {
  const std::optional<MapLayout>& map = layout_.map;
  if (!map || !map->snake || row / map->fast % 2 == 0) return row;
  return row + map->fast - 1 - 2 * (row % map->fast);
}

void MemorySink::write(const Rows& rows) {
  const std::shared_lock lock(moving_);
  for (const Part& part : parts_) {
    const std::span<const float> values = part.holds_errors ? rows.errors : rows.intensity;
    for (int64_t row = 0; row < rows.count; ++row) {
      std::copy_n(&values[row * layout_.row_bins() + part.first_bin], part.table->bins,
                  (*part.table)[place(rows.first + row)].begin());
    }
  }
  const int64_t first_frame = layout_.grouping.first_frame(rows.first);
  std::ranges::copy(rows.statuses, &result_.status[first_frame]);
  std::ranges::copy(rows.invalid_pixels, &result_.invalid_pixels[first_frame]);
  std::ranges::copy(rows.overloads, &result_.overloads[first_frame]);
}

int64_t MemorySink::overloads() const {
  return std::accumulate(result_.overloads.begin(), result_.overloads.end(), int64_t{0});
}

void MemorySink::close() {
  const Grouping& grouping = layout_.grouping;
  for (int64_t row = 0; row < result_.intensity.rows; ++row) {
    const bool has_arrived = row < grouping.rows();
    if (has_arrived && result_.status[grouping.first_frame(row)] != FrameStatus::not_yet_done) {
      continue;
    }
    for (const Part& part : parts_) {
      std::ranges::fill((*part.table)[place(row)], std::numeric_limits<float>::quiet_NaN());
    }
  }
}

}  // namespace ringsum
