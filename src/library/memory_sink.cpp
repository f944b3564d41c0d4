#include "library/memory_sink.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <numeric>

#include "output/used_frames.hpp"
#include "source/card_frame.hpp"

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
  if (callers.card) wait_for_card(*callers.card, "the buffer");
  return callers;
}

template <class T>
void put_from(int64_t first, const std::vector<T>& values, std::vector<T>& list) {
  if (values.empty()) return;
  list.resize(first);
  list.insert(list.end(), values.begin(), values.end());
}

void add_origins(const Grouping& grouping, const RowFacts& facts, Result& result) {
  const bool sums = grouping.sums_frames();
  RowOrigins& rows = result.rows;
  for (int64_t row = facts.first.row; row < facts.end.row; ++row) {
    rows.first_frame.push_back(grouping.first_frame(row));
    rows.frame_count.push_back(grouping.frames_in(row));
  }
  put_from(facts.first.row, sums ? facts.row_scan : facts.scan, rows.scan);
  put_from(facts.first.row, sums ? facts.row_point : facts.point, rows.point);
  put_from(facts.first.row, sums ? facts.row_time : facts.time, rows.time);

  const Scans& scans = facts.scans;
  result.scans.resize(facts.first.scan);
  for (size_t at = 0; at < scans.names.size(); ++at) {
    result.scans.push_back({scans.names[at], scans.numbers[at], scans.titles[at]});
  }
  result.motors.resize(facts.motors.size());
  for (size_t at = 0; at < facts.motors.size(); ++at) {
    const Motor& motor = facts.motors[at];
    ResultMotor& listed = result.motors[at];
    listed.name = motor.name;
    listed.units = motor.units;
    put_from(facts.first.row, sums ? motor.row_means : motor.values, listed.values);
    put_from(facts.first.scan, motor.standing, listed.standing);
  }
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

void describe_result(const ResultLayout& layout, const RowFacts& first, Result& result) {
  const std::vector<Axis>& axes = layout.reductions.front().axes;
  result.unit = axes.back().unit;
  result.radial = axes.back().centres;
  if (axes.size() > 1) {
    result.second_unit = axes.front().unit;
    result.second = axes.front().centres;
    if (axes.front().kind == Axis::Kind::azimuthal) result.azimuthal = result.second;
  }
  result.wavelength = layout.wavelength;
  for (const Reduction& reduction : layout.reductions) {
    ResultReduction& described = result.reductions.emplace_back();
    described.name = reduction.name;
    for (const Axis& axis : reduction.axes) {
      described.axes.push_back({name_of(axis.kind), axis.unit, axis.quantity, axis.symbol,
                                axis.centres, axis.edges, axis.sectors});
    }
  }
  if (layout.map) result.map = static_cast<const MapPlacement&>(*layout.map);
  add_origins(layout.grouping, first, result);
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
  for (size_t at = 0; at < layout_.reductions.size(); ++at) {
    const Reduction& reduction = layout_.reductions[at];
    const auto add = [&](Table& table, const Table& callers, bool holds_errors) {
      table = table_for(at == 0 ? callers : Table(), allocated_rows_, reduction.bins(),
                        holds_errors ? "errors" : "intensity");
      parts_.push_back({&table, holds_errors, reduction.first_bin});
    };
    add(result.reductions[at].intensity, call.intensity, false);
    if (reduction.has_errors()) add(result.reductions[at].sigma, call.sigma, true);
  }
  for (int64_t row = 0; call.sigma.data != nullptr && row < allocated_rows_; ++row) {
    if (overlaps(call.intensity, std::as_bytes(call.sigma[row]))) {
      throw InputError("the buffers for the intensity and for the errors overlap");
    }
  }
  resize(first);
}

void MemorySink::grow(const RowFacts& facts) {
  const std::scoped_lock lock(moving_);
  add_origins(layout_.grouping, facts, result_);
  resize(facts);
}

void MemorySink::resize(const RowFacts& facts) {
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
  result_.intensity = result_.reductions[0].intensity;
  result_.sigma = result_.reductions[0].sigma;
  for (const ResultReduction& reduction : result_.reductions) {
    if (reduction.name != pattern_of_cake) continue;
    result_.intensity_1d = reduction.intensity;
    result_.sigma_1d = reduction.sigma;
  }
  result_.rows.status.resize(shown.row, FrameStatus::not_yet_done);
  result_.rows.frames_used.resize(shown.row);
  result_.status.resize(shown.frame, FrameStatus::not_yet_done);
  result_.invalid_pixels.resize(shown.frame);
  result_.overloads.resize(shown.frame);
  if (!layout_.skip_flagged || !layout_.grouping.sums_frames()) return;
  put_from(facts.first.frame, facts.time, times_);
  motors_.resize(facts.motors.size());
  for (size_t at = 0; at < motors_.size(); ++at) {
    put_from(facts.first.frame, facts.motors[at].values, motors_[at]);
  }
}

void MemorySink::leave_out_values(const Rows& rows) {
  const auto redo = [&](std::span<const double> values, std::span<double> of_rows) {
    if (values.empty()) return;
    average_used_frames(rows, layout_.grouping,
                        values.subspan(layout_.grouping.first_frame(rows.first)),
                        of_rows.subspan(rows.first));
  };
  redo(times_, result_.rows.time);
  for (size_t at = 0; at < motors_.size(); ++at) redo(motors_[at], result_.motors[at].values);
}

int64_t MemorySink::place(int64_t row) const {
  return layout_.map && layout_.map->is_by_sizes() ? layout_.map->point[row] : row;
}

// The places of as many rows from this one on as lie side by side, forwards or backwards.
RowRun MemorySink::run_from(int64_t row, int64_t end) const {
  RowRun run = {place(row), row + 1 < end && place(row + 1) == place(row) - 1 ? -1 : 1, 1};
  while (row + run.count < end && place(row + run.count) == run.first + run.count * run.step) {
    ++run.count;
  }
  return run;
}

void MemorySink::write(const Rows& rows) {
  const std::shared_lock lock(moving_);
  const int64_t pitch = layout_.row_bins();
  for (int64_t row = 0; row < rows.count;) {
    const RowRun run = run_from(rows.first + row, rows.first + rows.count);
    for (const Part& part : parts_) {
      const std::span<const float> values = part.holds_errors ? rows.errors : rows.intensity;
      put_rows(*part.table, run, &values[row * pitch + part.first_bin], pitch);
    }
    row += run.count;
  }
  for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    const auto frames = rows.statuses_of(row, layout_.grouping);
    result_.rows.status[row] = row_status(frames, layout_.skip_flagged);
    result_.rows.frames_used[row] = frames_used(frames, layout_.skip_flagged);
  }
  if (leaves_frames_out(layout_, rows)) leave_out_values(rows);
  const int64_t first_frame = layout_.grouping.first_frame(rows.first);
  std::ranges::copy(rows.statuses, &result_.status[first_frame]);
  std::ranges::copy(rows.invalid_pixels, &result_.invalid_pixels[first_frame]);
  std::ranges::copy(rows.overloads, &result_.overloads[first_frame]);
}

int64_t MemorySink::overloads() const {
  return std::accumulate(result_.overloads.begin(), result_.overloads.end(), int64_t{0});
}

void MemorySink::close() {
  const std::vector<FrameStatus>& status = result_.rows.status;
  for (int64_t row = 0; row < result_.intensity.rows; ++row) {
    int64_t end = row;
    while (end < result_.intensity.rows && status[end] == FrameStatus::not_yet_done) ++end;
    while (row < end) {
      const RowRun run = run_from(row, end);
      for (const Part& part : parts_) blank_rows(*part.table, run);
      row += run.count;
    }
  }
}

}  // namespace ringsum
