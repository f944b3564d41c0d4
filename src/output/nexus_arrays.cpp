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
  chunk[0] = layout.grid().rows_per_chunk;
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

}  // namespace

Hdf5Node add_chunked(const Hdf5Node& parent, const RowLayout& layout) {
  const Handle type = layout.element == RowLayout::Element::float32
                          ? Handle(H5Tcopy(H5T_NATIVE_FLOAT))
                          : text_type(cause_bytes);
  const Handle creation = chunked_list(
      layout, layout.compressed ? bitshuffle_values(parent, layout) : std::span<const unsigned>());
  return parent.dataset(layout.path, type, make_space(layout.shape), creation);
}

Hdf5Node add_map_view(const Hdf5Node& parent, const char* name, const RowLayout& source,
                      const MapLayout& map) {
  std::vector<int64_t> shape = source.shape;
  shape[0] = map.fast;
  shape.insert(shape.begin(), map.slow);
  const Handle creation = creation_list(source);
  const auto show = [&](Stripes rows, Stripes lines, Stripes columns) {
    check(H5Pset_virtual(creation, select(shape, {lines, columns}), ".", source.path.c_str(),
                         select(source.shape, {rows})),
          name);
  };
  const int64_t step = map.snake ? 2 : 1;
  const int64_t forward = (map.slow + step - 1) / step;
  if (forward <= most_line_mappings) {
    for (int64_t line = 0; line < map.slow; line += step) {
      show({.start = line * map.fast, .width = map.fast}, {line}, {.width = map.fast});
    }
  } else {
    show({0, step * map.fast, forward, map.fast}, {0, step, forward}, {.width = map.fast});
  }
  // A selection cannot run backwards, so the odd lines are mapped a column at a time.
  const int64_t backward = map.slow - forward;
  for (int64_t column = 0; backward > 0 && column < map.fast; ++column) {
    show({2 * map.fast - 1 - column, 2 * map.fast, backward}, {1, 2, backward}, {column});
  }
  return parent.dataset(name, H5T_NATIVE_FLOAT, make_space(shape), creation);
}

}  // namespace ringsum::nexus
