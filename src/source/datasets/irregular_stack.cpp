#include <algorithm>

#include "source/files/description.hpp"

#include "source/datasets/dataset.hpp"

namespace ringsum::hdf5 {
namespace {

// One mapping, and the images that it may contribute to.
struct Contribution : Reach {
  Handle to;
  StackPointer source{};  // null if it holds no images
};

Contribution contribution_of(const Node& dataset, const Layout& layout, Mapping& mapping,
                             const OpenSource& open_source) {
  const Route route = mapping.source(dataset, 0);
  Contribution part{reach_of(mapping.to, layout.dimensions), std::move(mapping.to)};
  if (!route.end.found()) {
    part.source = absent_stack({1, 1}, place_of(route.end));
  } else if (route.end.dimensions().size() >= 2) {
    part.source = open_source(route);
  }
  return part;
}

// It is also the set of masks that marks, for each image, the pixels that nothing maps.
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
      mapped += part.pixels;
      if (part.source) part.source->list_descriptions(descriptions);
    }
    has_gaps_ = mapped < static_cast<double>(image_count()) * static_cast<double>(shape().pixels());
    for (const PixelDescription* description : descriptions) take_in(*description);
  }

  EncodedFrame open(int64_t image, const ValidityRules& outer) const override {
    if (const Fault* fault = locate(image).fault) fault->raise();
    ValidityRules validity = outer;
    if (outer.are_counts) validity.format = narrowed(outer.format, stated_);
    EncodedFrame frame = inner_->open(image, validity);
    frame.format = narrowed(frame.format, validity.format);
    return frame;
  }

  Location locate(int64_t image) const override {
    bool is_mapped = !has_gaps_;
    for (const Contribution& part : parts_) {
      if (image < part.first_image || image > part.last_image) continue;
      const bool is_lost = part.source && part.source->store().fault.any();
      if ((is_mapped && !is_lost) || (part.is_bounded && !selects_in(part.to, dimensions(), image)))
        continue;
      if (is_lost) return part.source->locate(0);
      is_mapped = true;
    }
    return {&store(), image, is_mapped ? nullptr : &unmapped_};
  }

  void list_stores(std::vector<const Store*>& stores) const override {
    stores.push_back(&store());
    if (!remarks_.refusal.empty()) stores.push_back(&remarks_);
    for (const Contribution& part : parts_) {
      if (part.source) part.source->list_stores(stores);
    }
  }

  void list_masks(int64_t image, std::vector<MaskUse>& uses) const override {
    if (has_gaps_) uses.push_back({this, image, {0, 0, shape()}});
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

  Mask read(int64_t image) const override {
    Mask mask{shape(), std::vector<uint8_t>(shape().pixels(), masked)};
    for (const Contribution& part : parts_) {
      if (image < part.first_image || image > part.last_image) continue;
      selects_in(part.to, dimensions(), image, &mask);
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
                             std::vector<Mapping> mappings, const OpenSource& open_source,
                             const std::shared_ptr<Caches>& caches) {
  std::vector<Contribution> parts;
  parts.reserve(mappings.size());
  for (Mapping& mapping : mappings) {
    parts.push_back(contribution_of(dataset, layout, mapping, open_source));
  }
  Layout irregular = layout;
  irregular.needs_library = "its mappings are not rectangles";
  return std::make_shared<IrregularStack>(library_stack(dataset, irregular, caches),
                                          std::move(parts));
}

}  // namespace ringsum::hdf5
