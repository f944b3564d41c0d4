#include "output/nexus_arrays.hpp"

#include <array>
#include <limits>

namespace ringsum::nexus {
namespace {

using hdf5::check;
using hdf5::Handle;

constexpr H5Z_filter_t bitshuffle_filter = 32008;

// libhdf5 copies whole blocks only where both sides of a mapping have the same shape, as a single
// line has, and otherwise single values. But every read pays for every mapping.
constexpr int64_t most_line_mappings = 2048;

Handle creation_list(const RowLayout& layout) {
  Handle creation(H5Pcreate(H5P_DATASET_CREATE), layout.path);
  if (layout.element == RowLayout::Element::float32) {
    const float nan = std::numeric_limits<float>::quiet_NaN();
    check(H5Pset_fill_value(creation, H5T_NATIVE_FLOAT, &nan), layout.path);
  }
  return creation;
}

Handle chunked_list(const RowLayout& layout, std::span<const unsigned> filter_values) {
  Handle creation = creation_list(layout);
  std::vector<hsize_t> chunk(layout.shape.begin(), layout.shape.end());
  chunk[0] = layout.chunking().rows_per_chunk;
  check(H5Pset_chunk(creation, static_cast<int>(chunk.size()), chunk.data()), layout.path);
  if (layout.compressed) {
    check(H5Pset_filter(creation, bitshuffle_filter, H5Z_FLAG_OPTIONAL, filter_values.size(),
                        filter_values.data()),
          layout.path);
  }
  return creation;
}

// Version, element size, default block size, LZ4. The filter's plugin, if libhdf5 finds one, puts
// the first three in front by itself.
std::span<const unsigned> bitshuffle_values(const Hdf5Node& parent, const RowLayout& layout) {
  static constexpr std::array<unsigned, 5> all = {0, 4, sizeof(float), 0, 2};
  const auto ours = std::span(all).subspan(3);
  const Handle trial(H5Dcreate_anon(parent.id(), H5T_NATIVE_FLOAT, make_space(layout.shape),
                                    chunked_list(layout, ours), H5P_DEFAULT),
                     layout.path);
  const Handle stored(H5Dget_create_plist(trial), layout.path);
  std::array<unsigned, 8> values = {};
  size_t count = values.size();
  check(H5Pget_filter_by_id2(stored, bitshuffle_filter, nullptr, &count, values.data(), 0, nullptr,
                             nullptr),
        layout.path);
  return count > ours.size() ? ours : all;
}

struct Stripes {
  int64_t start = 0;
  int64_t stride = 1;
  int64_t count = 1;
  int64_t width = 1;
};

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

std::vector<int64_t> map_shape(const RowLayout& source, const MapLayout& map) {
  std::vector<int64_t> shape = source.shape;
  shape[0] = map.fast;
  shape.insert(shape.begin(), map.slow);
  return shape;
}

// Shows every `step`th line of the map as it was scanned.
void show_lines(hid_t creation, const RowLayout& source, const MapLayout& map, int64_t step) {
  const auto show = [&](Stripes rows, Stripes lines) {
    check(H5Pset_virtual(creation, select(map_shape(source, map), {lines}), ".",
                         source.path.c_str(), select(source.shape, {rows})),
          source.path);
  };
  const int64_t lines = (map.slow + step - 1) / step;
  if (lines > most_line_mappings)
    return show({0, step * map.fast, lines, map.fast}, {0, step, lines});
  for (int64_t line = 0; line < map.slow; line += step) {
    show({.start = line * map.fast, .width = map.fast}, {line});
  }
}

// A selection cannot run backwards, so the odd lines are mapped a column at a time. They come from
// `as_scanned`, whose columns have the same shape.
void show_turned_lines(hid_t creation, const std::vector<int64_t>& shape,
                       const std::string& as_scanned) {
  const Stripes odd = {1, 2, shape[0] / 2};
  for (int64_t column = 0; odd.count > 0 && column < shape[1]; ++column) {
    check(H5Pset_virtual(creation, select(shape, {odd, {column}}), ".", as_scanned.c_str(),
                         select(shape, {odd, {shape[1] - 1 - column}})),
          as_scanned);
  }
}

}  // namespace

Hdf5Node add_chunked(const Hdf5Node& parent, const RowLayout& layout) {
  const Handle type = layout.element == RowLayout::Element::float32
                          ? Handle(H5Tcopy(H5T_NATIVE_FLOAT))
                          : text_type(cause_bytes);
  const Handle creation = chunked_list(
      layout, layout.compressed ? bitshuffle_values(parent, layout) : std::span<const unsigned>());
  return parent.dataset(layout.path, type, make_space(layout.shape), creation);
}

Hdf5Node add_map_view(const Hdf5Node& parent, const std::string& path, const RowLayout& source,
                      const MapLayout& map) {
  const std::vector<int64_t> shape = map_shape(source, map);
  const Handle creation = creation_list(source);
  show_lines(creation, source, map, map.snake ? 2 : 1);
  if (map.snake) {
    const std::string as_scanned = path + "_as_scanned";
    add_map_view(parent, as_scanned, source, {map.slow, map.fast, false});
    show_turned_lines(creation, shape, as_scanned);
  }
  return parent.dataset(path, H5T_NATIVE_FLOAT, make_space(shape), creation);
}

}  // namespace ringsum::nexus
