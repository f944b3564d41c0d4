#include "output/nexus_map.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "output/nexus_arrays.hpp"
#include "ringsum/error.hpp"

namespace ringsum::nexus {
namespace {

using hdf5::check;
using hdf5::Handle;

constexpr const char* map_status_path = "/entry/map/status";

// libhdf5 copies whole blocks only where both sides of a mapping have the same shape, as a single
// line has, and otherwise single values. But every read pays for every mapping.
constexpr int64_t most_line_mappings = 2048;
// Beyond a few for each line and each column.
constexpr int64_t most_further_mappings = 1 << 14;

struct Stripes {
  int64_t start = 0;
  int64_t stride = 1;
  int64_t count = 1;
  int64_t width = 1;

  // Takes in one more at `place`, if it comes next.
  bool extend_to(int64_t place) {
    const int64_t wanted = count == 1 ? place - start : stride;
    if (wanted < width || place != start + count * wanted) return false;
    stride = wanted;
    ++count;
    return true;
  }
};

// Evenly spaced rows, shown at evenly spaced points.
struct Piece {
  Stripes lines, points, rows;
};

// A selection cannot run backwards. So a first view shows the lines as they were scanned, and the
// map takes those that ran backwards from there, a column at a time.
struct MapViews {
  std::vector<Piece> forward;
  std::vector<Piece> backward;  // with their points counted from the line's end
  std::vector<Stripes> backward_lines;
};

// Takes every `step`th point together, as they alternate where lines cut across a snake.
std::vector<Piece> pieces_of_line(int64_t line, std::span<const int64_t> rows, int64_t step) {
  std::vector<Piece> pieces;
  for (int64_t phase = 0; phase < step; ++phase) {
    bool follows = false;
    for (int64_t point = phase; point < std::ssize(rows); point += step) {
      if (rows[point] >= 0 && follows && pieces.back().rows.extend_to(rows[point])) {
        pieces.back().points.extend_to(point);
      } else if (rows[point] >= 0) {
        pieces.push_back({{line}, {point}, {rows[point]}});
      }
      follows = rows[point] >= 0;
    }
  }
  for (Piece& piece : pieces) {
    for (Stripes* stripes : {&piece.points, &piece.rows}) {
      if (stripes->stride == 1) *stripes = {.start = stripes->start, .width = stripes->count};
    }
  }
  return pieces;
}

// If `next` is the same part of the next line, and made of consecutive rows too.
bool join_pieces(Piece& last, const Piece& next) {
  Piece joined = last;
  if (next.rows.count > 1 || next.points.count > 1 || last.points.count > 1 ||
      next.points.start != last.points.start || next.points.width != last.points.width ||
      next.rows.width != last.rows.width || last.rows.count != last.lines.count ||
      !joined.lines.extend_to(next.lines.start) || !joined.rows.extend_to(next.rows.start)) {
    return false;
  }
  last = joined;
  return true;
}

bool runs_backwards(std::span<const int64_t> rows) {
  int64_t falls = 0;
  for (size_t at = 1; at < rows.size(); ++at) {
    if (rows[at] >= 0 && rows[at - 1] >= 0) falls += rows[at] < rows[at - 1] ? 1 : -1;
  }
  return falls > 0;
}

MapViews views_of(const MapLayout& map) {
  MapViews views;
  for (int64_t line = 0; line < map.lines(); ++line) {
    const auto first = map.row.begin() + line * map.line_length();
    std::vector<int64_t> rows(first, first + map.line_length());
    const bool is_backward = runs_backwards(rows);
    if (is_backward) {
      std::ranges::reverse(rows);
      std::vector<Stripes>& lines = views.backward_lines;
      if (lines.empty() || !lines.back().extend_to(line)) lines.push_back({line});
    }
    std::vector<Piece>& all = is_backward ? views.backward : views.forward;
    const std::vector<Piece> by_ones = pieces_of_line(line, rows, 1);
    const std::vector<Piece> by_twos = pieces_of_line(line, rows, 2);
    for (const Piece& piece : by_twos.size() < by_ones.size() ? by_twos : by_ones) {
      if (map.lines() <= most_line_mappings || all.empty() || !join_pieces(all.back(), piece)) {
        all.push_back(piece);
      }
    }
  }
  const int64_t mappings = std::ssize(views.forward) + std::ssize(views.backward) +
                           std::ssize(views.backward_lines) * map.line_length();
  if (mappings > most_further_mappings + 4 * (map.lines() + map.line_length())) {
    throw InputError(fmt::format(
        "--map: the points were taken in so irregular an order that the map would need {} virtual "
        "mappings, and be too slow to read; leave out --map, and place the rows by their motors",
        mappings));
  }
  return views;
}

// The given stripes along the first axes, and all of the others.
Handle select(const std::vector<int64_t>& shape, const std::vector<Stripes>& leading) {
  std::vector<hsize_t> start, stride, count, width;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Stripes stripes = axis < leading.size() ? leading[axis] : Stripes{.width = shape[axis]};
    start.push_back(stripes.start);
    stride.push_back(stripes.stride);
    count.push_back(stripes.count);
    width.push_back(stripes.width);
  }
  Handle space = make_space(shape);
  check(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), stride.data(), count.data(),
                            width.data()),
        "selecting part of a map");
  return space;
}

// A virtual dataset that shows the rows of `source` as (slow, fast, ...). `path` is absolute.
Hdf5Node add_view(const Hdf5Node& parent, const std::string& path, const RowLayout& source,
                  const MapLayout& map, const MapViews& views) {
  std::vector<int64_t> shape = source.shape;
  shape[0] = map.line_length();
  shape.insert(shape.begin(), map.lines());
  const auto show = [&](hid_t creation, const std::vector<Piece>& pieces) {
    for (const Piece& piece : pieces) {
      check(H5Pset_virtual(creation, select(shape, {piece.lines, piece.points}), ".",
                           source.path.c_str(), select(source.shape, {piece.rows})),
            source.path);
    }
  };
  const Handle creation = creation_list(source);
  show(creation, views.forward);
  if (map.snake || !views.backward.empty()) {
    const std::string as_scanned = path + "_as_scanned";
    const Handle unturned = creation_list(source);
    show(unturned, views.forward);
    show(unturned, views.backward);
    parent.dataset(as_scanned, H5T_NATIVE_FLOAT, make_space(shape), unturned);
    for (const Stripes& lines : views.backward_lines) {
      for (int64_t column = 0; column < shape[1]; ++column) {
        check(H5Pset_virtual(creation, select(shape, {lines, {column}}), ".", as_scanned.c_str(),
                             select(shape, {lines, {shape[1] - 1 - column}})),
              as_scanned);
      }
    }
  }
  return parent.dataset(path, H5T_NATIVE_FLOAT, make_space(shape), creation);
}

void add_placement(const Hdf5Node& group, const MapLayout& map) {
  const auto add = [&](const char* name, const MapAxis& axis, const char* unnamed) {
    const Hdf5Node field = group.field(name, axis.values);
    field.attribute("long_name", axis.name.empty() ? unnamed : axis.name.c_str());
    if (!axis.units.empty()) field.attribute("units", axis.units);
  };
  add("slow_axis", map.slow, "line");
  add("fast_axis", map.fast, "point in line");
  group.field("row", map.row, {map.lines(), map.line_length()});
  std::vector<uint8_t> statuses(map.row.size());
  std::ranges::transform(map.row, statuses.begin(), [](int64_t row) {
    return static_cast<uint8_t>(row < 0 ? FrameStatus::missing : FrameStatus::not_yet_done);
  });
  label_statuses(group.field("status", statuses, {map.lines(), map.line_length()}));
}

void add_plot(const Hdf5Node& map, const std::string& path, const char* name, const char* signal,
              const std::vector<std::string>& axes, const char* interpretation) {
  const Hdf5Node plot = map.group(name, "NXdata");
  plot.attribute("signal", signal).attribute("axes", axes);
  plot.attribute("interpretation", interpretation);
  plot.link(signal, path + signal);
  for (const std::string& axis : axes) plot.link(axis.c_str(), path + axis);
}

}  // namespace

float mean_of_finite(std::span<const float> bins) {
  // In several parts, so that the compiler may use vectors.
  constexpr size_t parts = 16;
  std::array<double, parts> sums = {};
  std::array<int32_t, parts> counts = {};
  const auto add = [&](size_t part, float value) {
    const bool is_finite = std::abs(value) < INFINITY;
    sums[part] += is_finite ? value : 0.0F;
    counts[part] += is_finite;
  };
  size_t at = 0;
  for (; at + parts <= bins.size(); at += parts) {
    for (size_t part = 0; part < parts; ++part) add(part, bins[at + part]);
  }
  for (; at < bins.size(); ++at) add(0, bins[at]);
  const int32_t count = std::accumulate(counts.begin(), counts.end(), 0);
  return count == 0 ? NAN : std::accumulate(sums.begin(), sums.end(), 0.0) / count;
}

// NXazint allows an entry no NXdata with two axes of frames, so the plots lie in a collection.
void add_map(const Hdf5Node& entry, const Description& description, const Reduction& reduction,
             std::span<const std::string> axes) {
  const MapLayout& map = *description.map;
  const std::string path = entry_path(reduction) + "/map/";
  const Hdf5Node group = entry.group("map", "NXcollection");
  group.attribute("default", "overview");
  if (reduction.name.empty()) {
    add_placement(group, map);
  } else {
    for (const char* name : {"slow_axis", "fast_axis", "row", "status"}) {
      group.link(name, std::string("/entry/map/") + name);
    }
  }
  std::vector<std::string> all_axes = {"slow_axis", "fast_axis"};
  group.field("mean", std::vector<float>(map.row.size(), NAN), {map.lines(), map.line_length()})
      .attribute("long_name", "mean intensity");
  add_plot(group, path, "overview", "mean", all_axes, "image");

  for (const std::string& axis : axes) {
    group.link(axis.c_str(), fmt::format("{}/data/{}", entry_path(reduction), axis));
    all_axes.push_back(axis);
  }
  const MapViews views = views_of(map);
  for (const bool errors : {false, true}) {
    if (errors && !reduction.has_errors()) continue;
    const RowLayout source = result_array(description, reduction, errors).layout;
    label_results(add_view(entry, path + (errors ? "I_errors" : "I"), source, map, views),
                  reduction, errors);
  }
  add_plot(group, path, "data", "I", all_axes, interpretation_of(reduction));
  if (reduction.has_errors()) group.link("data/I_errors", path + "I_errors");
}

MapWriter::MapWriter(GrowingHdf5& file, const Survey& survey, const ResultLayout& layout)
    : layout_(layout), statuses_(file, survey.object_header(map_status_path, 1), 1) {
  for (const Reduction& reduction : layout.reductions) {
    const std::string path = entry_path(reduction) + "/map/mean";
    means_.emplace_back(file, survey.object_header(path, sizeof(float)), sizeof(float));
  }
}

// Neighbouring points go in one write, whichever way their line runs.
template <class T>
void MapWriter::write_at_points(const ColumnStore& store, int64_t first_row,
                                std::span<const T> values) const {
  std::vector<std::pair<int64_t, T>> placed;
  for (int64_t row = 0; row < std::ssize(values); ++row) {
    const int64_t point = layout_.map->point[first_row + row];
    if (point >= 0) placed.emplace_back(point, values[row]);
  }
  std::ranges::sort(placed, {}, &std::pair<int64_t, T>::first);
  std::vector<T> run;
  for (size_t at = 0; at < placed.size(); ++at) {
    run.push_back(placed[at].second);
    if (at + 1 < placed.size() && placed[at + 1].first == placed[at].first + 1) continue;
    store.write(placed[at].first + 1 - std::ssize(run), bytes_of(run));
    run.clear();
  }
}

void MapWriter::write_means(const Rows& rows, std::span<const Reduction> reductions) const {
  std::vector<float> means(rows.count);
  for (size_t index = 0; index < means_.size(); ++index) {
    const Reduction& reduction = reductions[index];
    for (int64_t row = 0; row < rows.count; ++row) {
      means[row] = mean_of_finite(rows.intensity.subspan(
          row * reductions.back().end_bin() + reduction.first_bin, reduction.bins()));
    }
    write_at_points<float>(means_[index], rows.first, means);
  }
}

void MapWriter::write_statuses(int64_t first_row, std::span<const FrameStatus> of_rows) const {
  write_at_points(statuses_, first_row, of_rows);
}

}  // namespace ringsum::nexus
