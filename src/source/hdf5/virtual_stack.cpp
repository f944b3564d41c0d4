#include "source/hdf5/virtual_stack.hpp"

#include <algorithm>
#include <optional>

#include "common/limits.hpp"
#include "source/hdf5/library_stack.hpp"
#include "source/mosaic.hpp"

namespace ringsum::hdf5 {
namespace {

constexpr std::string_view unreadable = "its mappings cannot be read";
// The size of a selection that goes on for as long as its source does.
constexpr int64_t endless = limits::frames;
// Numbered sources are looked for until this many in a row are absent.
constexpr int64_t longest_hole = 100;

using Selection = std::vector<AxisSelection>;

struct Mapping {
  std::string file, dataset;  // %b stands for the number of a block along the endless axis
  Handle to, from;
};

std::vector<Mapping> mappings_of(const Node& dataset) {
  const Handle properties(H5Dget_create_plist(dataset.id()), unreadable);
  size_t count = 0;
  check(H5Pget_virtual_count(properties, &count), unreadable);
  std::vector<Mapping> mappings;
  for (size_t i = 0; i < count; ++i) {
    const auto read_name = [&](auto get) {
      std::string name(check(get(properties, i, nullptr, 0), unreadable), '\0');
      get(properties, i, name.data(), name.size() + 1);
      return name;
    };
    mappings.push_back({read_name(H5Pget_virtual_filename), read_name(H5Pget_virtual_dsetname),
                        Handle(H5Pget_virtual_vspace(properties, i), unreadable),
                        Handle(H5Pget_virtual_srcspace(properties, i), unreadable)});
  }
  return mappings;
}

std::string with_block_number(const std::string& pattern, int64_t block) {
  std::string name;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const bool escaped = pattern[i] == '%' && i + 1 < pattern.size();
    if (escaped) ++i;
    name += escaped && pattern[i] == 'b' ? std::to_string(block) : std::string(1, pattern[i]);
  }
  return name;
}

bool is_numbered(const Mapping& mapping) {
  return with_block_number(mapping.file + mapping.dataset, 0) !=
         with_block_number(mapping.file + mapping.dataset, 1);
}

Node source_of(const Node& dataset, const Mapping& mapping, int64_t block) {
  const std::string file = with_block_number(mapping.file, block);
  const Node root = file == "."
                        ? dataset / "/"
                        : Node::root(find_linked_file(dataset.file(), file, "HDF5_VDS_PREFIX"));
  return root / with_block_number(mapping.dataset, block);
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
  check(H5Sget_regular_hyperslab(space, start, stride, count, block), unreadable);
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

// Empty unless the selection is a rectangle in each of its planes.
std::optional<Region> region_of(const std::optional<Selection>& selection) {
  if (!selection || selection->size() < 2) return std::nullopt;
  const AxisSelection rows = selection->end()[-2], columns = selection->back();
  double planes = 1;
  for (const auto& axis : std::span(*selection).first(selection->size() - 2)) planes *= axis.size;
  if (!rows.is_contiguous() || !columns.is_contiguous() || rows.size == endless ||
      columns.size == endless || planes > 0x1p60) {
    return std::nullopt;
  }
  return Region{{selection->begin(), selection->end() - 2},
                {rows.start, columns.start, {rows.size, columns.size}}};
}

AxisSelection* endless_axis(Region& region) {
  const auto axis = std::ranges::find(region.leading, endless, &AxisSelection::size);
  return axis == region.leading.end() ? nullptr : &*axis;
}

// The stand-in takes the shape that the mapping expects, so that a frame has the same index in its
// source whether or not that is there.
Piece absent_piece(const Mapping& mapping, const Node& node, const Region& to) {
  std::optional<Region> from = region_of(selection_of(mapping.from, {}));
  if (!from || from->planes() != to.planes()) {
    from = to;
    for (AxisSelection& axis : from->leading) axis = {.size = axis.size};
  }
  from->rectangle = {0, 0, to.rectangle.shape};
  std::vector<int64_t> sizes;
  double planes = 1;
  for (const AxisSelection& axis : from->leading) {
    sizes.push_back(axis.size > 0 ? axis.at(axis.size - 1) + 1 : 0);
    planes *= sizes.back();
  }
  if (planes > endless) {
    sizes = {endless};
    from->leading = {{.size = endless}};
  }
  sizes.insert(sizes.end(), {to.rectangle.shape.rows, to.rectangle.shape.columns});
  return {absent_stack(std::move(sizes), place_of(node)), *from, to};
}

class Resolver {
 public:
  Resolver(const Node& dataset, const Layout& layout, Opener& opener)
      : dataset_(dataset), sizes_(layout.dimensions), opener_(opener) {}

  const std::vector<int64_t>& sizes() const { return sizes_; }
  std::vector<Piece> take_pieces() { return std::move(pieces_); }

  // False if the mapping does not take rectangles to rectangles of the same shape.
  bool add(const Mapping& mapping) {
    std::optional<Region> to = region_of(selection_of(mapping.to, sizes_));
    if (H5Sget_select_type(mapping.to) == H5S_SEL_NONE) return true;
    if (!to || to->leading.size() + 2 != sizes_.size()) return false;
    AxisSelection* axis = endless_axis(*to);
    if (axis != nullptr && is_numbered(mapping)) return add_numbered(mapping, *to, *axis);
    return add_piece(mapping, source_of(dataset_, mapping, 0), *to);
  }

 private:
  bool add_piece(const Mapping& mapping, const Node& node, const Region& to) {
    if (!node.found()) {
      pieces_.push_back(absent_piece(mapping, node, to));
      return true;
    }
    const StackPointer source = node.dimensions().size() < 2 ? nullptr : opener_.open(node);
    if (!source) return false;
    std::optional<Region> from = region_of(selection_of(mapping.from, source->dimensions()));
    if (!from) return false;
    if (H5Sget_select_type(mapping.from) == H5S_SEL_ALL && !from->leading.empty()) {
      from->leading[0].size = std::max(from->leading[0].size, to.planes());  // it may be cut short
    } else if (from->planes() < to.planes() && endless_axis(*from) == nullptr) {
      return false;
    }
    if (from->rectangle.shape != to.rectangle.shape) return false;
    pieces_.push_back({source, *from, to});
    return true;
  }

  // libhdf5 ends the dataset at the first absent source, which would hide those after a hole.
  bool add_numbered(const Mapping& mapping, Region& to, AxisSelection& axis) {
    const AxisSelection whole = axis;
    const size_t axis_number = &axis - to.leading.data();
    size_t kept = pieces_.size();
    for (int64_t block = 0, absent = 0; absent < longest_hole; ++block) {
      axis = {.start = whole.start + block * whole.stride, .size = whole.block};
      const Node node = source_of(dataset_, mapping, block);
      if (!add_piece(mapping, node, to)) return false;
      absent = node.found() ? 0 : absent + 1;
      if (absent > 0 && axis.start >= sizes_[axis_number]) continue;
      kept = pieces_.size();
      sizes_[axis_number] = std::max(sizes_[axis_number], axis.start + axis.size);
    }
    pieces_.resize(kept);
    return true;
  }

  const Node& dataset_;
  std::vector<int64_t> sizes_;
  Opener& opener_;
  std::vector<Piece> pieces_;
};

Dependency dependency_of(const Node& dataset, const Layout& layout, const Mapping& mapping,
                         Opener& opener) {
  const Node node = source_of(dataset, mapping, 0);
  Dependency dependency{nullptr, 0, endless};
  if (!node.found()) {
    dependency.source = absent_stack({1, 1}, place_of(node));
  } else if (node.dimensions().size() >= 2) {
    dependency.source = opener.open(node);
  }
  hsize_t low[H5S_MAX_RANK], high[H5S_MAX_RANK];
  if (H5Sget_select_bounds(mapping.to, low, high) < 0) return dependency;
  dependency.last_plane = 0;
  for (size_t axis = 0; axis + 2 < layout.dimensions.size(); ++axis) {
    const hsize_t size = layout.dimensions[axis];
    dependency.first_plane = dependency.first_plane * size + low[axis];
    dependency.last_plane = dependency.last_plane * size + std::min(high[axis], size - 1);
  }
  return dependency;
}

}  // namespace

StackPointer virtual_stack(const Node& dataset, const Layout& layout, Opener& opener,
                           const std::shared_ptr<Caches>& caches) {
  const Lock lock;
  const std::vector<Mapping> mappings = mappings_of(dataset);
  Resolver resolver(dataset, layout, opener);
  if (std::ranges::all_of(mappings,
                          [&](const Mapping& mapping) { return resolver.add(mapping); })) {
    return make_mosaic(resolver.sizes(), place_of(dataset), resolver.take_pieces());
  }
  std::vector<Dependency> dependencies;
  for (const Mapping& mapping : mappings) {
    Dependency dependency = dependency_of(dataset, layout, mapping, opener);
    if (dependency.source) dependencies.push_back(std::move(dependency));
  }
  Layout irregular = layout;
  irregular.needs_library =
      "its mappings are not rectangles (unwritten chunks and gaps will read as the fill value)";
  return library_stack(dataset, irregular, caches, std::move(dependencies));
}

}  // namespace ringsum::hdf5
