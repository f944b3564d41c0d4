#include "source/datasets/irregular_stack.hpp"

#include <algorithm>

#include "source/files/description.hpp"
#include "source/datasets/library_stack.hpp"

namespace ringsum::hdf5 {
namespace {

// One mapping, and the planes that it may contribute to.
struct Contribution {
  Handle to;
  StackPointer source;  // null if it holds no images
  int64_t first_plane = 0;
  int64_t last_plane = endless;
  bool is_bounded = false;
};

Contribution contribution_of(const Node& dataset, const Layout& layout, Mapping& mapping,
                             Opener& opener) {
  const Route route = mapping.source(dataset, 0);
  Contribution part{std::move(mapping.to), nullptr};
  if (!route.end.found()) {
    part.source = absent_stack({1, 1}, place_of(route.end));
  } else if (route.end.dimensions().size() >= 2) {
    part.source = opener.open_source(route, dataset.file());
  }
  hsize_t low[H5S_MAX_RANK], high[H5S_MAX_RANK];
  const auto rank = std::ssize(layout.dimensions);
  if (H5Sget_simple_extent_ndims(part.to) != rank || H5Sget_select_bounds(part.to, low, high) < 0) {
    return part;
  }
  part.is_bounded = std::all_of(high, high + rank, [](hsize_t end) { return end < endless; });
  part.last_plane = 0;
  for (int64_t axis = 0; axis + 2 < rank; ++axis) {
    const hsize_t size = layout.dimensions[axis];
    part.first_plane = part.first_plane * size + low[axis];
    part.last_plane = part.last_plane * size + std::min(high[axis], size - 1);
  }
  return part;
}

// It is also the set of masks that marks, for each plane, the pixels that nothing maps.
class IrregularStack final : public Stack, private MaskSet {
 public:
  IrregularStack(StackPointer inner, std::vector<Contribution> parts)
      : Stack(inner->dimensions(), inner->store()),
        inner_(std::move(inner)),
        parts_(std::move(parts)),
        remarks_{.file = store().file, .dataset = store().dataset} {
    double mapped = 0;
    std::vector<const PixelDescription*> descriptions;
    for (const Contribution& part : parts_) {
      mapped += part.is_bounded ? static_cast<double>(H5Sget_select_npoints(part.to)) : INFINITY;
      if (part.source) part.source->list_descriptions(descriptions);
    }
    has_gaps_ = mapped < static_cast<double>(planes()) * static_cast<double>(shape().pixels());
    for (const PixelDescription* description : descriptions) take_in(*description);
  }

  EncodedFrame open(int64_t plane, const ValidityRules& outer) const override {
    if (const Fault* fault = locate(plane).fault) fault->raise();
    ValidityRules validity = outer;
    if (outer.are_counts) validity.format = narrowed(outer.format, stated_);
    EncodedFrame frame = inner_->open(plane, validity);
    frame.format = narrowed(frame.format, validity.format);
    return frame;
  }

  Location locate(int64_t plane) const override {
    bool is_mapped = !has_gaps_;
    for (const Contribution& part : parts_) {
      if (plane < part.first_plane || plane > part.last_plane) continue;
      const bool is_lost = part.source && part.source->store().fault.any();
      if ((is_mapped && !is_lost) || (part.is_bounded && !pixels_from(part, plane).valid()))
        continue;
      if (is_lost) return part.source->locate(0);
      is_mapped = true;
    }
    return {&store(), plane, is_mapped ? nullptr : &unmapped_};
  }

  void list_stores(std::vector<const Store*>& stores) const override {
    stores.push_back(&store());
    if (!remarks_.refusal.empty()) stores.push_back(&remarks_);
    for (const Contribution& part : parts_) {
      if (part.source) part.source->list_stores(stores);
    }
  }

  void list_masks(int64_t plane, std::vector<MaskUse>& uses) const override {
    if (has_gaps_) uses.push_back({this, plane, {0, 0, shape()}});
  }
  bool masks_vary() const override { return has_gaps_; }

 private:
  void take_in(const PixelDescription& description) {
    bool has_masks = false;
    for (const ChannelDescription& channel : description.channels) {
      stated_ = narrowed(stated_, channel.format_of(0));
      has_masks |= !channel.masks.empty();
    }
    if (!has_masks && !description.scales()) return;
    remarks_.refusal = description.files[0].string() + " states " +
                       (has_masks ? "a mask" : "a scaling") + ", which cannot be followed into " +
                       store().name() + ", whose mappings are not rectangles; integrate that file" +
                       (has_masks ? ", or give --no-file-mask and --mask" : "");
  }

  // A selection of the plane's pixels; invalid if it has none.
  Handle pixels_from(const Contribution& part, int64_t plane) const {
    const Lock lock;
    const std::vector<hsize_t> sizes(dimensions().begin(), dimensions().end());
    const auto position = unravel(plane, std::span(dimensions()).first(sizes.size() - 2));
    std::vector<hsize_t> start(position.begin(), position.end()), count(position.size(), 1);
    start.resize(sizes.size());
    count.insert(count.end(), sizes.end() - 2, sizes.end());
    const Handle in_dataset(H5Screate_simple(std::ssize(sizes), sizes.data(), nullptr));
    const Handle image(H5Screate_simple(2, &sizes.end()[-2], nullptr));
    H5Sselect_hyperslab(in_dataset, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr);
    Handle pixels(H5Sselect_project_intersection(in_dataset, image, part.to));
    return pixels.valid() && H5Sget_select_npoints(pixels) > 0 ? std::move(pixels) : Handle();
  }

  Mask read(int64_t plane) const override {
    const Lock lock;
    Mask mask{shape(), std::vector<uint8_t>(shape().pixels(), masked)};
    for (const Contribution& part : parts_) {
      if (plane < part.first_plane || plane > part.last_plane) continue;
      const uint8_t kept = 0;
      if (const Handle pixels = pixels_from(part, plane); pixels.valid()) {
        H5Dfill(&kept, H5T_NATIVE_UINT8, mask.values.data(), H5T_NATIVE_UINT8, pixels);
      }
    }
    return mask;
  }

  StackPointer inner_;
  std::vector<Contribution> parts_;
  Store remarks_;
  PixelFormat stated_;
  bool has_gaps_ = false;
  const Fault unmapped_{FrameStatus::missing, "no source is given for the frame"};
};

}  // namespace

StackPointer irregular_stack(const Node& dataset, const Layout& layout,
                             std::vector<Mapping> mappings, Opener& opener,
                             const std::shared_ptr<Caches>& caches) {
  std::vector<Contribution> parts;
  parts.reserve(mappings.size());
  for (Mapping& mapping : mappings) {
    parts.push_back(contribution_of(dataset, layout, mapping, opener));
  }
  Layout irregular = layout;
  irregular.needs_library = "its mappings are not rectangles";
  return std::make_shared<IrregularStack>(library_stack(dataset, irregular, caches),
                                          std::move(parts));
}

}  // namespace ringsum::hdf5
