#include "source/files/frame_values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "common/input_name.hpp"
#include "hdf5/samples.hpp"
#include "source/files/columns.hpp"
#include "source/images/number_list.hpp"

namespace ringsum {
namespace {

using hdf5::Node;

// Values that never change are repeated for every frame only while that stays this cheap.
constexpr int64_t most_repeated_values = int64_t{1} << 20;

int64_t total_frames(const std::vector<Scan>& scans) {
  int64_t frames = 0;
  for (const Scan& scan : scans) frames += scan.frames();
  return frames;
}

// pyFAI's counter/NAME and motor/NAME, as the list and the name.
std::pair<std::string, std::string> split_list(const std::string& path) {
  const size_t slash = path.find('/');
  const std::string list = path.substr(0, slash);
  if (slash == path.npos || (list != "counter" && list != "motor")) return {"", path};
  return {list, path.substr(slash + 1)};
}

// A bare name is the counter, where a motor has it too: counters come last in a header.
Columns monitor_in_header(const Scan& scan, OpenFile& open, const std::string& path) {
  const auto listed = split_list(path);
  Columns columns = columns_of(scan, open, [&](const auto& name) { return name == listed.second; });
  std::erase_if(columns, [&](const Column& column) {
    return !listed.first.empty() && column.list != listed.first;
  });
  return columns.empty() ? columns : Columns{columns.back()};
}

// The column is named after its dataset.
Columns monitor_in_scan(const Scan& scan, const Node& root, const std::string& path) {
  std::vector<std::string> groups = scan.value_groups, places;
  groups.insert(groups.end(), {scan.entry, scan.entry + "/instrument", scan.detector, ""});
  if (path.starts_with('/')) groups = {""};
  places.reserve(groups.size() + 1);
  for (const std::string& group : groups) places.push_back(fmt::format("{}/{}", group, path));
  if (const auto [list, name] = split_list(path); !list.empty()) {
    const char* group = list == "motor" ? "instrument/positioners" : "measurement";
    places.push_back(fmt::format("{}/{}/{}", scan.entry, group, name));
  }
  for (const std::string& place : places) {
    const Node node = root / place;
    const auto sizes = node.dimensions();
    double count = 1;
    for (const int64_t size : sizes) count *= size;
    if (std::ranges::count(sizes, 1) + 1 < std::ssize(sizes) && count != unsliced_frames(scan)) {
      throw InputError(fmt::format("the monitor {} has {} axes and {} values, for {} frames",
                                   node.name(), sizes.size(), count, unsliced_frames(scan)));
    }
    if (auto column = column_at(node, node.name())) return {std::move(*column)};
  }
  return {};
}

bool lies_in(const Scan& scan, const std::string& dataset) {
  return scan.entry != "/" && dataset.starts_with(scan.file.string() + "::" + scan.entry + "/");
}

// One array for all the frames. Unless it fits them, nothing says which value goes with which.
FrameValues monitor_of_series(const std::vector<Scan>& scans, Column column,
                              const std::string& name, Trust trust) {
  const int64_t frames = total_frames(scans);
  const bool is_own = scans.size() == 1 && lies_in(scans[0], column.name);
  if (is_own) apply_slice(scans[0], column);
  if (!column.is_scalar && std::ssize(column.values) != frames && !is_own && !trust.numbering) {
    throw InputError(fmt::format(
        "the monitor {} has {} values, but the inputs have {} frames; give the whole series and "
        "choose frames with --frames, or pair its first value with the first frame with --trust "
        "numbering",
        column.name, column.values.size(), frames));
  }
  FrameValues monitor{name, column.units, std::vector<double>(frames, NAN)};
  monitor.surplus = place(column, monitor.values);
  return monitor;
}

Column column_in_file(const std::vector<Scan>& scans, const InputName& input) {
  hdf5::lend_filters();
  std::error_code ignored;
  const bool is_input = std::filesystem::equivalent(input.file, scans[0].file, ignored);
  const Node node = Node::root(is_input ? scans[0].file : input.file) / input.selector();
  std::optional<Column> column = column_at(node, node.name());
  if (!column) {
    throw InputError(fmt::format("the monitor {} cannot be read: {}", node.name(),
                                 node.found() ? "it holds no numbers" : node.fault().cause));
  }
  return std::move(*column);
}

// A subscan may follow a motor that the scan itself has only at its start.
Columns all_columns(const Scan& scan, OpenFile& open) {
  Columns columns = columns_of(scan, open);
  for (Column& column : subscan_columns(scan, open)) {
    apply_slice(scan, column);
    const auto own = std::ranges::find(columns, column.name, &Column::name);
    if (own == columns.end()) {
      columns.push_back(std::move(column));
    } else if (own->is_scalar) {
      *own = std::move(column);
    }
  }
  return columns;
}

[[noreturn]] void refuse_monitor(const Scan& scan, const std::string& path) {
  std::string known;
  OpenFile open;
  const Columns columns = all_columns(scan, open);
  for (size_t i = 0; i < std::min<size_t>(columns.size(), 20); ++i) {
    known += (i == 0 ? "; it has " : ", ") + columns[i].name;
  }
  throw InputError(fmt::format("{} has no monitor {}{}", scan.file.string(), path, known));
}

// Several scans lead to one dataset.
struct SharedMonitor {
  Column column;
  const Scan *first, *second;
};

bool is_shared(const Column& column, const Scan& first, const Scan& second) {
  if (first.file == second.file && first.entry == second.entry) return false;  // two cameras
  return !column.is_scalar || lies_in(first, column.name) || lies_in(second, column.name);
}

struct Placed {
  int64_t first_frame, frames;
  Column column;
};

// For each span, the one value that all of its files state.
std::vector<double> standing_values(const std::vector<Placed>& list,
                                    const std::vector<ScanSpan>& spans) {
  const auto is_scalar = [](const Placed& placed) { return placed.column.is_scalar; };
  if (std::ranges::none_of(list, is_scalar)) return {};
  std::vector<double> values(spans.size(), NAN);
  size_t last = spans.size();
  for (const Placed& placed : list) {
    const auto after =
        std::ranges::upper_bound(spans, placed.first_frame, {}, &ScanSpan::first_frame);
    const size_t span = after - spans.begin() - 1;
    const double value = is_scalar(placed) ? placed.column.values[0] : NAN;
    values[span] = span != last || values[span] == value ? value : NAN;
    last = span;
  }
  if (std::ranges::all_of(values, [](double value) { return std::isnan(value); })) return {};
  return values;
}

}  // namespace

FrameValues read_monitor(const std::vector<Scan>& scans, const std::string& path, Trust trust) {
  if (names_a_file(path)) {
    const InputName input = parse_input_name(path);
    if (!input.has_selector()) {
      const Column column{path, "", read_number_list(input.file, "list of values")};
      return monitor_of_series(scans, column, input.file.stem(), trust);
    }
    return monitor_of_series(scans, column_in_file(scans, input), input.path, trust);
  }
  FrameValues monitor{path, "", std::vector<double>(total_frames(scans), NAN)};
  std::map<std::string, const Scan*> users;
  std::optional<SharedMonitor> shared;
  const auto read = [&](const Scan& scan, OpenFile& open) {
    if (scan.image) return monitor_in_header(scan, open, path);
    if (shared) return Columns();
    Columns own = monitor_in_scan(scan, open.root(scan.file), path);
    if (!own.empty() && !own[0].is_scalar) return own;
    Columns other = subscan_columns(scan, open, [&](const auto& name) { return name == path; });
    if (other.empty()) return own;
    other[0].name = scan.name() + " " + path;
    return other;
  };
  for_each_scan(scans, read, [&](const Scan& scan, int64_t first_frame, Columns& found) {
    if (found.empty()) return;
    Column& column = found[0];
    const Scan* first = users.try_emplace(column.name, &scan).first->second;
    if (!scan.image && is_shared(column, *first, scan)) shared = {column, first, &scan};
    apply_slice(scan, column);
    monitor.units = column.units;
    monitor.surplus += place(column, std::span(monitor.values).subspan(first_frame, scan.frames()));
  });
  if (users.empty()) {
    const auto readable = std::ranges::find_if(
        scans, [](const Scan& scan) { return scan.image || !scan.value_groups.empty(); });
    refuse_monitor(readable == scans.end() ? scans[0] : *readable, path);
  }
  if (!shared) return monitor;
  const auto owns = [&](const Scan& scan) { return lies_in(scan, shared->column.name); };
  if (const auto owner = std::ranges::find_if(scans, owns); owner != scans.end()) {
    throw InputError(fmt::format(
        "the monitor {} belongs to one scan, and cannot serve {}; give its path from within the "
        "scan, or its name alone",
        shared->column.name, (&*owner == shared->first ? shared->second : shared->first)->name()));
  }
  return monitor_of_series(scans, std::move(shared->column), path, trust);
}

std::vector<FrameValues> read_all_values(const std::vector<Scan>& scans,
                                         const std::vector<ScanSpan>& spans) {
  if (!may_have_columns(scans)) return {};
  std::map<std::string, std::vector<Placed>> by_name;
  const auto read = [](const Scan& scan, OpenFile& open) { return all_columns(scan, open); };
  for_each_scan(scans, read, [&](const Scan& scan, int64_t first_frame, Columns& columns) {
    if (scan.frames() == 0) return;
    for (Column& column : columns) {
      auto& list = by_name[std::exchange(column.name, {})];
      list.push_back({first_frame, scan.frames(), std::move(column)});
    }
  });

  const int64_t frames = total_frames(scans);
  const bool repeats_constants = frames * std::ssize(by_name) <= most_repeated_values;
  std::vector<FrameValues> all;
  for (const auto& [name, list] : by_name) {
    const Column& first = list[0].column;
    const bool is_constant = std::ranges::all_of(list, [&](const Placed& placed) {
      return placed.column.is_scalar && placed.column.values == first.values;
    });
    all.push_back({name, first.units, {}, 0, standing_values(list, spans)});
    if (is_constant && !repeats_constants) continue;
    all.back().values.assign(frames, NAN);
    for (const Placed& placed : list) {
      place(placed.column, std::span(all.back().values).subspan(placed.first_frame, placed.frames));
    }
  }
  return all;
}

}  // namespace ringsum
