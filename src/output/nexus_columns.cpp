#include "output/nexus_columns.hpp"

#include <algorithm>
#include <cmath>

#include "output/used_frames.hpp"

namespace ringsum::nexus {
namespace {

constexpr auto per_frame = &ListPlaces::frame;
constexpr auto per_row = &ListPlaces::row;
constexpr auto per_file = &ListPlaces::file;
constexpr auto per_scan = &ListPlaces::scan;

// Beyond those that the first rows come from.
constexpr int64_t most_later_scans = 1 << 16;

template <class T>
Column column_of(std::string path, int64_t ListPlaces::*per, const std::vector<T>& values,
                 std::string units = {}) {
  return {std::move(path), per, std::span<const T>(values), std::is_integral_v<T> ? -1 : NAN,
          std::move(units)};
}

}  // namespace

int64_t Column::element_bytes() const {
  if (holds_texts()) return ColumnStore::text_bytes;
  return std::visit([]<class T>(std::span<const T>) { return int64_t{sizeof(T)}; }, values);
}

void Column::write_to(const ColumnStore& store, const ListPlaces& first) const {
  const auto write = [&]<class T>(std::span<const T> list) {
    if constexpr (std::is_arithmetic_v<T>) {
      store.write(first.*per, bytes_of(list));
    } else {
      store.write_texts(first.*per, list);
    }
  };
  std::visit(write, values);
}

std::vector<Column> input_columns(const Description& description, const RowFacts& facts) {
  const InputRecord& inputs = facts.inputs;
  std::vector<Column> columns = {
      // Times come first: a file still counts as absent if a kill falls between the two.
      column_of(file_times_path, per_file, inputs.file_times),
      column_of(file_bytes_path, per_file, inputs.file_bytes),
      column_of(files_path, per_file, inputs.files),
      column_of("/entry/frames/datasets", &ListPlaces::dataset, facts.datasets),
      column_of(source_file_path, per_frame, inputs.source_file),
      column_of(source_dataset_path, per_frame, facts.source_dataset),
      column_of(source_index_path, per_frame, inputs.source_index),
      column_of("/entry/frames/number", per_frame, facts.number),
      column_of("/entry/frames/scan", per_frame, facts.scan),
      column_of("/entry/frames/point", per_frame, facts.point),
      column_of("/entry/scans/name", per_scan, facts.scans.names),
      column_of("/entry/scans/number", per_scan, facts.scans.numbers),
      column_of("/entry/scans/title", per_scan, facts.scans.titles),
      column_of("/entry/scans/first_frame", per_scan, facts.scans.first_frame),
      column_of("/entry/scans/frame_count", per_scan, facts.scans.frame_count)};
  if (description.grouping.sums_frames()) {
    columns.push_back(column_of("/entry/frames/row", per_frame, facts.row));
    columns.push_back(column_of(row_first_frame_path, per_row, facts.row_first_frame));
    columns.push_back(column_of(row_frame_count_path, per_row, facts.row_frame_count));
    columns.push_back(column_of("/entry/rows/scan", per_row, facts.row_scan));
    columns.push_back(column_of("/entry/rows/point", per_row, facts.row_point));
  }
  const auto add_if_any = [&](std::string path, auto per, const std::vector<double>& values,
                              const std::string& units) {
    if (!values.empty()) columns.push_back(column_of(std::move(path), per, values, units));
  };
  add_if_any(time_path, per_frame, facts.time, "s");
  add_if_any(row_time_path, per_row, facts.row_time, "s");
  for (size_t at = 0; at < facts.further_detectors.size(); ++at) {
    const DetectorFrames& frames = facts.further_detectors[at];
    const std::string group = "/entry/frames_" + std::to_string(at + 2);
    columns.push_back(column_of(group + "/source_file", per_frame, frames.source_file));
    columns.push_back(column_of(group + "/source_dataset", per_frame, frames.source_dataset));
    columns.push_back(column_of(group + "/source_index", per_frame, frames.source_index));
  }
  if (!inputs.monitor.empty()) {
    const std::string& units = facts.monitor_units;
    columns.push_back(column_of(monitor_path, per_frame, inputs.monitor, units));
    columns.push_back(
        column_of(row_monitor_path, per_row, facts.row_monitor, units.empty() ? "1" : units));
  }
  std::set<std::string> taken;
  for (const Motor& motor : facts.motors) {
    const std::string name = unique_link_name(motor.name, taken);
    add_if_any(frame_motors_path + name, per_frame, motor.values, motor.units);
    add_if_any(row_motors_path + name, per_row, motor.row_means, motor.units);
    add_if_any("/entry/scans/motors/" + name, per_scan, motor.standing, motor.units);
  }
  return columns;
}

std::vector<Column> outcome_columns(const Description& description) {
  constexpr std::span<const uint8_t> bytes;
  constexpr std::span<const int32_t> counts;
  constexpr double not_yet_done = static_cast<int>(FrameStatus::not_yet_done);
  std::vector<Column> columns = {{invalid_pixels_path, per_frame, counts},
                                 {overloads_path, per_frame, counts},
                                 {stored_path, per_row, bytes}};
  if (description.grouping.sums_frames()) {
    columns.push_back({frames_used_path, per_row, counts});
    columns.push_back({row_status_path, per_row, bytes, not_yet_done});
  }
  columns.push_back({status_path, per_frame, bytes, not_yet_done});
  return columns;
}

ListPlaces capacities(const Description& description, const RowFacts& first) {
  ListPlaces most = first.end;
  if (first.is_last) return most;
  const int64_t later = description.capacity.frames - first.end.frame;
  most.frame = description.capacity.frames;
  most.row = description.capacity.rows;
  // A scan may have a master file as well.
  most.file += (later + most_later_scans) * (1 + std::ssize(first.further_detectors));
  most.dataset += most_later_scans;
  most.scan += std::min(later, most_later_scans);
  return most;
}

std::string link_name(std::string name) {
  std::fill_n(name.begin(), std::min(name.size(), name.find_first_not_of('.')), '_');
  std::ranges::replace_if(
      name, [](unsigned char letter) { return letter == '/' || letter < ' ' || letter == 127; },
      '_');
  return name.empty() ? "_" : name;
}

std::string unique_link_name(std::string name, std::set<std::string>& taken) {
  name = link_name(std::move(name));
  while (!taken.insert(name).second) name += '_';
  return name;
}

void leave_out_values(const ColumnStores& columns, const Rows& rows, const Grouping& grouping) {
  std::vector<double> values(rows.statuses.size()), of_rows(rows.count);
  const auto redo = [&](std::string_view from, std::string_view to, const auto& reduce) {
    const auto source = columns.find(from), target = columns.find(to);
    if (source == columns.end() || target == columns.end()) return;
    source->second.read(grouping.first_frame(rows.first),
                        std::as_writable_bytes(std::span(values)));
    target->second.read(rows.first, std::as_writable_bytes(std::span(of_rows)));
    reduce(rows, grouping, values, of_rows);
    target->second.write(rows.first, bytes_of(of_rows));
  };
  redo(monitor_path, row_monitor_path, sum_used_frames);
  redo(time_path, row_time_path, average_used_frames);
  constexpr std::string_view motors = frame_motors_path;
  for (const auto& [path, store] : columns) {
    if (!path.starts_with(motors)) continue;
    redo(path, row_motors_path + path.substr(motors.size()), average_used_frames);
  }
}

}  // namespace ringsum::nexus
