#include "hdf5/mapping.hpp"

#include <algorithm>

namespace ringsum::hdf5 {
namespace {

constexpr std::string_view bad_mappings = "its mappings cannot be read";

using Selection = std::vector<AxisSelection>;

std::string with_block_number(const std::string& pattern, int64_t block) {
  std::string name;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool escaped = pattern[i] == '%' && i + 1 < pattern.size();
    if (escaped) ++i;
    name += escaped && pattern[i] == 'b' ? std::to_string(block) : std::string(1, pattern[i]);
  }
  return name;
}

// Empty unless it is one regular hyperslab. `sizes` are those of the array that it selects from.
std::optional<Selection> selection_of(hid_t space, const std::vector<int64_t>& sizes) {
  Selection selection;
  if (H5Sget_select_type(space) == H5S_SEL_ALL) {
    for (const int64_t size : sizes) selection.push_back({.size = size});
    return selection;
  }
  if (H5Sget_select_type(space) != H5S_SEL_HYPERSLABS || H5Sis_regular_hyperslab(space) <= 0) {
    return std::nullopt;
  }
  hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
  check(H5Sget_regular_hyperslab(space, start, stride, count, block), bad_mappings);
  const auto bounded = [](hsize_t value) {
    return static_cast<int64_t>(std::min<hsize_t>(value, endless));
  };
  for (int axis = 0; axis < H5Sget_simple_extent_ndims(space); ++axis) {
    const int64_t width = std::max<int64_t>(bounded(block[axis]), 1);
    selection.push_back({.start = bounded(start[axis]),
                         .size = bounded(bounded(count[axis]) * bounded(block[axis])),
                         .block = width,
                         .stride = std::max(width, bounded(stride[axis]))});
  }
  return selection;
}

// Adds one run for each line of the region's images along its last leading axis. False if there are
// too many.
bool add_runs(const Region& region, std::vector<Region>& runs) {
  constexpr size_t most_runs = size_t{1} << 22;
  const AxisSelection& last = region.leading.back();
  std::vector<int64_t> sizes;
  for (const AxisSelection& axis : region.leading) sizes.push_back(axis.size);
  const int64_t length = last.is_contiguous() ? last.size : last.block;
  for (int64_t image = 0; image < region.image_count(); image += length) {
    if (runs.size() >= most_runs) return false;
    const std::vector<int64_t> position = unravel(image, sizes);
    Region& run = runs.emplace_back(Region{{}, region.rectangle});
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      run.leading.push_back({.start = region.leading[axis].at(position[axis]), .size = 1});
    }
    run.leading.back().size = length;
  }
  return true;
}

}  // namespace

bool Mapping::is_numbered() const {
  return with_block_number(file + dataset, 0) != with_block_number(file + dataset, 1);
}

bool Mapping::fills_nothing() const { return H5Sget_select_type(to) == H5S_SEL_NONE; }

bool Mapping::takes_whole_source() const { return H5Sget_select_type(from) == H5S_SEL_ALL; }

LinkedFile Mapping::source_file(const Node& virtual_dataset, int64_t block) const {
  if (file == ".") return {virtual_dataset.file()};
  return find_linked_file(virtual_dataset.file(), with_block_number(file, block),
                          "HDF5_VDS_PREFIX");
}

Route Mapping::source(const Node& virtual_dataset, int64_t block) const {
  const std::string name = with_block_number(file, block), path = with_block_number(dataset, block);
  const Node root =
      name == "." ? virtual_dataset / "/" : virtual_dataset.linked_root(name, "HDF5_VDS_PREFIX");
  Route route = root.route(path);
  route.places.insert(route.places.begin(), {root, tidy(path)});
  return route;
}

std::vector<Mapping> mappings_of(const Node& dataset) {
  const Handle properties(H5Dget_create_plist(dataset.id()), bad_mappings);
  if (H5Pget_layout(properties) != H5D_VIRTUAL) return {};
  size_t count = 0;
  check(H5Pget_virtual_count(properties, &count), bad_mappings);
  std::vector<Mapping> mappings;
  for (size_t i = 0; i < count; ++i) {
    const auto read_name = [&](auto get) {
      std::string name(check(get(properties, i, nullptr, 0), bad_mappings), '\0');
      get(properties, i, name.data(), name.size() + 1);
      return name;
    };
    mappings.push_back({read_name(H5Pget_virtual_filename), read_name(H5Pget_virtual_dsetname),
                        Handle(H5Pget_virtual_vspace(properties, i), bad_mappings),
                        Handle(H5Pget_virtual_srcspace(properties, i), bad_mappings)});
  }
  return mappings;
}

std::optional<Region> region_of(hid_t space, const std::vector<int64_t>& sizes) {
  const std::optional<Selection> selection = selection_of(space, sizes);
  if (!selection || selection->size() < 2) return std::nullopt;
  const AxisSelection rows = selection->end()[-2], columns = selection->back();
  double images = 1;
  for (const auto& axis : std::span(*selection).first(selection->size() - 2)) images *= axis.size;
  if (!rows.is_contiguous() || !columns.is_contiguous() || rows.size == endless ||
      columns.size == endless || images > 0x1p60) {
    return std::nullopt;
  }
  return Region{{selection->begin(), selection->end() - 2},
                {rows.start, columns.start, {rows.size, columns.size}}};
}

std::vector<Region> runs_of(hid_t space, const std::vector<int64_t>& sizes) {
  std::vector<Region> runs;
  if (const std::optional<Region> whole = region_of(space, sizes)) {
    const bool is_finite = !whole->leading.empty() && whole->image_count() < endless;
    return is_finite && add_runs(*whole, runs) ? runs : std::vector<Region>();
  }
  const int rank = H5Sget_simple_extent_ndims(space);
  if (rank < 3 || H5Sget_select_type(space) != H5S_SEL_HYPERSLABS ||
      H5Sis_regular_hyperslab(space) != 0) {
    return {};
  }
  // Each block is its first element and then its last.
  const hssize_t blocks = check(H5Sget_select_hyper_nblocks(space), bad_mappings);
  std::vector<hsize_t> corners(blocks * 2 * rank);
  check(H5Sget_select_hyper_blocklist(space, 0, blocks, corners.data()), bad_mappings);
  for (size_t at = 0; at < corners.size(); at += size_t{2} * rank) {
    Selection axes;
    double images = 1;
    for (size_t i = at; i < at + rank; ++i) {
      if (corners[i + rank] >= hsize_t{endless} || corners[i + rank] < corners[i]) return {};
      axes.push_back(
          {.start = int64_t(corners[i]), .size = int64_t(corners[i + rank] - corners[i] + 1)});
      if (i + 2 < at + rank) images *= static_cast<double>(axes.back().size);
    }
    const AxisSelection rows = axes.end()[-2], columns = axes.back();
    const Region block{{axes.begin(), axes.end() - 2},
                       {rows.start, columns.start, {rows.size, columns.size}}};
    if (images >= endless || (!runs.empty() && block.rectangle != runs[0].rectangle) ||
        !add_runs(block, runs)) {
      return {};
    }
  }
  std::ranges::sort(runs, [](const Region& a, const Region& b) {
    return std::ranges::lexicographical_compare(a.leading, b.leading, {}, &AxisSelection::start,
                                                &AxisSelection::start);
  });
  return runs;
}

Reach reach_of(hid_t space, const std::vector<int64_t>& sizes) {
  hsize_t low[H5S_MAX_RANK], high[H5S_MAX_RANK];
  const auto rank = std::ssize(sizes);
  if (H5Sget_simple_extent_ndims(space) != rank || H5Sget_select_bounds(space, low, high) < 0) {
    return {};
  }
  Reach reach{0, 0, std::all_of(high, high + rank, [](hsize_t end) { return end < endless; })};
  if (reach.is_bounded) reach.pixels = static_cast<double>(H5Sget_select_npoints(space));
  for (int64_t axis = 0; axis + 2 < rank; ++axis) {
    const hsize_t size = sizes[axis];
    reach.first_image = reach.first_image * size + low[axis];
    reach.last_image = reach.last_image * size + std::min(high[axis], size - 1);
  }
  return reach;
}

bool selects_in(hid_t space, const std::vector<int64_t>& sizes, int64_t image, Mask* mask) {
  const Lock lock;
  const std::vector<hsize_t> extent(sizes.begin(), sizes.end());
  const auto position = unravel(image, std::span(sizes).first(sizes.size() - 2));
  std::vector<hsize_t> start(position.begin(), position.end()), count(position.size(), 1);
  start.resize(extent.size());
  count.insert(count.end(), extent.end() - 2, extent.end());
  const Handle in_dataset(H5Screate_simple(std::ssize(extent), extent.data(), nullptr));
  const Handle alone(H5Screate_simple(2, &extent.end()[-2], nullptr));
  H5Sselect_hyperslab(in_dataset, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
  const Handle pixels(H5Sselect_project_intersection(in_dataset, alone, space));
  if (!pixels.valid() || H5Sget_select_npoints(pixels) <= 0) return false;
  const uint8_t zero = 0;
  if (mask != nullptr)
    H5Dfill(&zero, H5T_NATIVE_UINT8, mask->values.data(), H5T_NATIVE_UINT8, pixels);
  return true;
}

}  // namespace ringsum::hdf5
