#include <algorithm>
#include <optional>
#include <set>

#include "hdf5/mapping.hpp"
#include "hdf5/metadata_hints.hpp"
#include "source/datasets/dataset.hpp"
#include "source/files/mosaic.hpp"

namespace ringsum::hdf5 {
namespace {

// Numbered sources are looked for until this many in a row are absent.
constexpr int64_t longest_hole = 100;

AxisSelection* endless_axis(Region& region) {
  const auto axis = std::ranges::find(region.leading, endless, &AxisSelection::size);
  return axis == region.leading.end() ? nullptr : &*axis;
}

// The stand-in takes the shape that the mapping expects, so that a frame has the same index in its
// source whether or not that is there.
Piece absent_piece(const Mapping& mapping, const Node& node, const Region& to) {
  std::optional<Region> from = region_of(mapping.from, {});
  if (!from || from->image_count() != to.image_count()) {
    from = to;
    for (AxisSelection& axis : from->leading) axis = {.size = axis.size};
  }
  from->rectangle = {0, 0, to.rectangle.shape};
  std::vector<int64_t> sizes;
  double images = 1;
  for (const AxisSelection& axis : from->leading) {
    sizes.push_back(axis.size > 0 ? axis.at(axis.size - 1) + 1 : 0);
    images *= sizes.back();
  }
  if (images > endless) {
    sizes = {endless};
    from->leading = {{.size = endless}};
  }
  sizes.insert(sizes.end(), {to.rectangle.shape.rows, to.rectangle.shape.columns});
  return {absent_stack(std::move(sizes), place_of(node)), *from, to};
}

void fetch_source_headers(const Node& dataset, const std::vector<Mapping>& mappings) {
  std::set<std::string_view> names;
  std::vector<const Mapping*> distinct;
  for (const Mapping& mapping : mappings) {
    if (names.insert(mapping.file).second) distinct.push_back(&mapping);
  }
  fetch_headers(distinct.size(),
                [&](size_t index) { return distinct[index]->source_file(dataset, 0).path; });
}

class Resolver {
 public:
  Resolver(const Node& dataset, const Layout& layout, const OpenSource& open_source)
      : dataset_(dataset), sizes_(layout.dimensions), open_source_(open_source) {}

  const std::vector<int64_t>& sizes() const { return sizes_; }
  std::vector<Piece> take_pieces() { return std::move(pieces_); }

  // False if the mapping does not take rectangles to rectangles of the same shape.
  bool add(const Mapping& mapping) {
    if (mapping.fills_nothing()) return true;
    std::optional<Region> to = region_of(mapping.to, sizes_);
    if (!to) return add_runs(mapping, mapping.source(dataset_, 0));
    if (to->leading.size() + 2 != sizes_.size()) return false;
    AxisSelection* axis = endless_axis(*to);
    if (axis != nullptr && mapping.is_numbered()) return add_numbered(mapping, *to, *axis);
    return add_piece(mapping, mapping.source(dataset_, 0), *to);
  }

 private:
  StackPointer stack_at(const Route& route) {
    if (route.end.dimensions().size() < 2) return nullptr;
    return open_source_(route);
  }

  // A mapping from or to a list of frames.
  bool add_runs(const Mapping& mapping, const Route& route) {
    std::vector<Region> to = runs_of(mapping.to, sizes_);
    if (to.empty() || to[0].leading.size() + 2 != sizes_.size()) return false;
    int64_t images = 0;
    for (const Region& run : to) images += run.image_count();
    const Shape shape = to[0].rectangle.shape;
    const StackPointer source =
        route.end.found() ? stack_at(route)
                          : absent_stack({images, shape.rows, shape.columns}, place_of(route.end));
    if (!source) return false;
    std::vector<int64_t> sizes = source->dimensions();
    if (sizes.size() == 3) sizes[0] = std::max(sizes[0], images);  // it may be cut short
    std::vector<Region> from = route.end.found()
                                   ? runs_of(mapping.from, sizes)
                                   : std::vector{Region{{{.size = images}}, {0, 0, shape}}};
    if (from.empty() || from[0].rectangle.shape != shape) return false;
    for (auto in = from.begin(), out = to.begin(); out != to.end();) {
      if (in == from.end()) return false;
      const int64_t length = std::min(in->leading.back().size, out->leading.back().size);
      Piece& piece = pieces_.emplace_back(Piece{source, *in, *out});
      piece.from.leading.back().size = piece.to.leading.back().size = length;
      for (auto* run : {&in, &out}) {
        AxisSelection& rest = (*run)->leading.back();
        rest.start += length;
        rest.size -= length;
        if (rest.size == 0) ++*run;
      }
    }
    return true;
  }

  bool add_piece(const Mapping& mapping, const Route& route, const Region& to) {
    if (!route.end.found()) {
      pieces_.push_back(absent_piece(mapping, route.end, to));
      return true;
    }
    const StackPointer source = stack_at(route);
    if (!source) return false;
    std::optional<Region> from = region_of(mapping.from, source->dimensions());
    if (!from) return add_runs(mapping, route);
    if (mapping.takes_whole_source() && !from->leading.empty()) {
      from->leading[0].size =
          std::max(from->leading[0].size, to.image_count());  // it may be cut short
    } else if (from->image_count() < to.image_count() && endless_axis(*from) == nullptr) {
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
      if (block % longest_hole == 0) {
        fetch_headers(longest_hole, [&](size_t index) {
          return mapping.source_file(dataset_, block + int64_t(index)).path;
        });
      }
      axis = {.start = whole.start + block * whole.stride, .size = whole.block};
      const Route route = mapping.source(dataset_, block);
      if (!add_piece(mapping, route, to)) return false;
      absent = route.end.found() ? 0 : absent + 1;
      if (absent > 0 && axis.start >= sizes_[axis_number]) continue;
      kept = pieces_.size();
      sizes_[axis_number] = std::max(sizes_[axis_number], axis.start + axis.size);
    }
    pieces_.resize(kept);
    return true;
  }

  const Node& dataset_;
  std::vector<int64_t> sizes_;
  const OpenSource& open_source_;
  std::vector<Piece> pieces_;
};

}  // namespace

StackPointer virtual_stack(const Node& dataset, const Layout& layout, const OpenSource& open_source,
                           const std::shared_ptr<Caches>& caches) {
  const Lock lock;
  std::vector<Mapping> mappings = mappings_of(dataset);
  fetch_source_headers(dataset, mappings);
  Resolver resolver(dataset, layout, open_source);
  if (std::ranges::all_of(mappings,
                          [&](const Mapping& mapping) { return resolver.add(mapping); })) {
    return make_mosaic(resolver.sizes(), place_of(dataset), resolver.take_pieces());
  }
  return irregular_stack(dataset, layout, std::move(mappings), open_source, caches);
}

std::string lost_virtual_source(const Node& dataset) {
  const Lock lock;
  for (const Mapping& mapping : mappings_of(dataset)) {
    const Node source = mapping.source(dataset, 0).end;
    if (!source.found()) return source.file().string() + ": " + source.fault().cause;
  }
  return "";
}

}  // namespace ringsum::hdf5
