#include "source/frame_values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "common/cores.hpp"
#include "common/parallel.hpp"
#include "source/hdf5/library_stack.hpp"
#include "source/image_stack.hpp"
#include "source/inputs.hpp"

namespace ringsum {
namespace {

using hdf5::Node;

// Values that never change are repeated for every frame only while that stays this cheap.
constexpr int64_t most_repeated_values = int64_t{1} << 20;

// As one scan has it.
struct Column {
  std::string name;
  std::string units;
  std::vector<double> values;
  bool is_scalar = false;  // its one value holds for every frame
};
using Columns = std::vector<Column>;

int64_t total_frames(const std::vector<Scan>& scans) {
  int64_t frames = 0;
  for (const Scan& scan : scans) frames += scan.frames();
  return frames;
}

// Returns how many values are left over.
int64_t place(const Column& column, std::span<double> frames) {
  if (column.is_scalar) {
    std::ranges::fill(frames, column.values[0]);
    return 0;
  }
  const size_t used = std::min(column.values.size(), frames.size());
  std::copy_n(column.values.begin(), used, frames.begin());
  return static_cast<int64_t>(column.values.size() - used);
}

std::optional<Column> column_at(const Node& node, const std::string& name) {
  if (node.is_group()) {
    const Node data = node / "data";
    const Node value = data.is_dataset() ? data : node / "value";
    return value.is_dataset() ? column_at(value, name) : std::nullopt;
  }
  Column column{name, node.attribute("units"), node.numbers()};
  if (column.values.empty()) return std::nullopt;
  column.is_scalar = node.dimensions().empty();
  return column;
}

// One number for each frame, and not a spectrum or an image.
bool runs_along_frames(const std::vector<int64_t>& sizes, const Scan& scan) {
  if (sizes.size() <= 1) return true;
  double count = 1;
  for (const int64_t size : sizes) count *= size;
  return count == scan.frames() && sizes.size() + 2 <= scan.stretches[0].stack->dimensions().size();
}

Columns hdf5_columns(const Scan& scan) {
  Columns columns;
  if (scan.value_groups.empty()) return columns;
  const Node root = Node::root(scan.file);
  std::set<std::string> names;
  for (const std::string& path : scan.value_groups) {
    const Node group = root / path;
    // Here the frames' own axes lie among values that run along channels, rows and columns.
    const bool exact = scan.dataset.starts_with(path + "/") && !path.ends_with("/measurement");
    for (const std::string& name : group.children()) {
      if (names.contains(name) || name.starts_with("data_")) continue;
      const Node node = group / name;
      if (!node.is_dataset() || !runs_along_frames(node.dimensions(), scan)) continue;
      std::optional<Column> column = column_at(node, name);
      if (!column || (exact && std::ssize(column->values) != scan.frames())) continue;
      names.insert(name);
      columns.push_back(std::move(*column));
    }
  }
  return columns;
}

Columns header_columns(const Scan& scan) {
  Columns columns;
  try {
    const auto file = scan.image->image_file();
    for (int64_t frame = 0; frame < std::min(scan.frames(), file->info().frames); ++frame) {
      for (const HeaderValue& entry : file->header_values(frame)) {
        auto column = std::ranges::find(columns, entry.name, &Column::name);
        if (column == columns.end()) {
          column =
              columns.insert(column, {entry.name, "", std::vector<double>(scan.frames(), NAN)});
        }
        column->values[frame] = entry.value;
      }
    }
  } catch (const FrameError&) {
    // The frame is reported when it is read; its values stay NaN.
  }
  return columns;
}

Columns all_columns(const Scan& scan) {
  return scan.image ? header_columns(scan) : hdf5_columns(scan);
}

std::optional<Column> find_column(const Scan& scan, const std::string& path) {
  if (scan.image) {
    const Columns columns = header_columns(scan);
    const auto found = std::ranges::find(columns, path, &Column::name);
    return found == columns.end() ? std::nullopt : std::optional(*found);
  }
  const Node root = Node::root(scan.file);
  std::vector<std::string> groups = scan.value_groups;
  groups.insert(groups.end(), {scan.entry, scan.entry + "/instrument", scan.detector, "/"});
  for (const std::string& group : groups) {
    const Node node = root / group / path;
    const auto sizes = node.dimensions();
    double count = 1;
    for (const int64_t size : sizes) count *= size;
    if (std::ranges::count(sizes, 1) + 1 < std::ssize(sizes) && count != scan.frames()) {
      throw InputError(fmt::format("the monitor {} has {} axes and {} values, for {} frames",
                                   node.name(), sizes.size(), count, scan.frames()));
    }
    if (auto column = column_at(node, path)) return column;
  }
  return std::nullopt;
}

FrameValues monitor_from_file(const Input& input, int64_t frames) {
  hdf5::lend_filters();
  const Node node = Node::root(input.file) / input.path;
  const std::optional<Column> column = column_at(node, input.path);
  if (!column) {
    throw InputError(fmt::format("the monitor {} cannot be read: {}", node.name(),
                                 node.found() ? "it holds no numbers" : node.fault().cause));
  }
  FrameValues monitor{input.path, column->units, std::vector<double>(frames, NAN)};
  monitor.surplus = place(*column, monitor.values);
  return monitor;
}

// Calls take(first_frame, scan, read(scan)) in order. Headers are read many files at a time.
template <class Read, class Take>
void for_each_scan(const std::vector<Scan>& scans, const Read& read, const Take& take) {
  constexpr size_t at_once = 256;
  const int threads = scans[0].image ? allowed_cores() : 1;
  int64_t first_frame = 0;
  for (size_t start = 0; start < scans.size(); start += at_once) {
    const auto some = std::span(scans).subspan(start, std::min(at_once, scans.size() - start));
    std::vector<decltype(read(scans[0]))> results(some.size());
    parallel_for(std::ssize(some), threads, [&](int64_t i, int) { results[i] = read(some[i]); });
    for (size_t i = 0; i < some.size(); ++i) {
      take(first_frame, some[i], results[i]);
      first_frame += some[i].frames();
    }
  }
}

[[noreturn]] void refuse_monitor(const Scan& scan, const std::string& path) {
  std::string known;
  const Columns columns = all_columns(scan);
  for (size_t i = 0; i < std::min<size_t>(columns.size(), 20); ++i) {
    known += (i == 0 ? "; it has " : ", ") + columns[i].name;
  }
  throw InputError(fmt::format("{} has no monitor {}{}", scan.file.string(), path, known));
}

}  // namespace

FrameValues read_monitor(const std::vector<Scan>& scans, const std::string& path) {
  const int64_t frames = total_frames(scans);
  if (const Input input = split_input(path); !input.path.empty()) {
    return monitor_from_file(input, frames);
  }
  FrameValues monitor{path, "", std::vector<double>(frames, NAN)};
  bool found = false;
  for_each_scan(
      scans, [&](const Scan& scan) { return find_column(scan, path); },
      [&](int64_t first_frame, const Scan& scan, const std::optional<Column>& column) {
        if (!column) return;
        found = true;
        monitor.units = column->units;
        monitor.surplus +=
            place(*column, std::span(monitor.values).subspan(first_frame, scan.frames()));
      });
  if (!found) refuse_monitor(scans[0], path);
  return monitor;
}

std::vector<FrameValues> read_all_values(const std::vector<Scan>& scans) {
  if (scans[0].image && header_columns(scans[0]).empty()) return {};
  struct Placed {
    int64_t first_frame, frames;
    Column column;
  };
  std::map<std::string, std::vector<Placed>> by_name;
  for_each_scan(scans, all_columns, [&](int64_t first_frame, const Scan& scan, Columns& columns) {
    for (Column& column : columns) {
      auto& list = by_name[std::exchange(column.name, {})];
      list.push_back({first_frame, scan.frames(), std::move(column)});
    }
  });

  const int64_t frames = total_frames(scans);
  const bool keep_constants = frames * std::ssize(by_name) <= most_repeated_values;
  std::vector<FrameValues> all;
  for (const auto& [name, list] : by_name) {
    const Column& first = list[0].column;
    const bool is_constant = std::ranges::all_of(list, [&](const Placed& placed) {
      return placed.column.is_scalar && placed.column.values == first.values;
    });
    if (is_constant && !keep_constants) continue;
    all.push_back({name, first.units, std::vector<double>(frames, NAN)});
    for (const Placed& placed : list) {
      place(placed.column, std::span(all.back().values).subspan(placed.first_frame, placed.frames));
    }
  }
  return all;
}

}  // namespace ringsum
