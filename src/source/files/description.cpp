#include "source/files/description.hpp"

#include <algorithm>
#include <cmath>

namespace ringsum {
namespace {

// That no frame can be had is the more useful thing to hear.
bool holds_any_frame(const Stack& stack) {
  for (int64_t image = 0; image < stack.image_count() && !stack.store().fault.any(); ++image) {
    if (stack.locate(image).fault == nullptr) return true;
  }
  return false;
}

class DescribedStack final : public Stack {
 public:
  DescribedStack(StackPointer inner, std::shared_ptr<const PixelDescription> description,
                 int64_t first_image)
      : Stack(inner->dimensions(), inner->store()),
        inner_(std::move(inner)),
        description_(std::move(description)),
        first_image_(first_image),
        remarks_{.file = store().file, .dataset = store().dataset},
        shortfall_{FrameStatus::missing, description_->shortfall} {
    if (description_->scales()) remarks_.why_slow = "its file states an offset or a scaling factor";
    if (!description_->refusal.empty() && holds_any_frame(*inner_)) {
      remarks_.refusal = description_->refusal;
    }
  }

  EncodedFrame open(int64_t image, const ValidityRules& outer) const override {
    const int64_t number = first_image_ + image;
    if (number >= description_->images) locate(image).fault->raise();
    const bool scales = description_->scales() && !outer.is_scaled;
    ValidityRules validity = outer;
    validity.is_scaled |= scales;
    if (outer.are_counts) {
      validity.format = narrowed(outer.format, description_->channel_of(number).format_of(number));
    }
    EncodedFrame frame = inner_->open(image, validity);
    frame.format = narrowed(frame.format, validity.format);
    return scales ? scaled(to_valid_floats(frame, shape(), outer.rules), number) : frame;
  }

  int64_t prepare(int64_t image) const override { return inner_->prepare(image); }
  void list_extents(int64_t image, std::vector<Extent>& extents) const override {
    inner_->list_extents(image, extents);
  }

  Location locate(int64_t image) const override {
    Location location = inner_->locate(image);
    if (location.fault == nullptr && first_image_ + image >= description_->images) {
      location.fault = &shortfall_;
    }
    return location;
  }

  void list_stores(std::vector<const Store*>& stores) const override {
    inner_->list_stores(stores);
    if (!remarks_.why_slow.empty() || !remarks_.refusal.empty()) stores.push_back(&remarks_);
  }

  void list_descriptions(std::vector<const PixelDescription*>& descriptions) const override {
    descriptions.push_back(description_.get());
    inner_->list_descriptions(descriptions);
  }

  void list_masks(int64_t image, std::vector<MaskUse>& uses) const override {
    const int64_t number = first_image_ + image;
    for (const StatedMask& mask : description_->channel_of(number).masks) {
      uses.push_back({mask.set.get(), mask.entry.of(number), {0, 0, shape()}});
    }
    inner_->list_masks(image, uses);
  }

  bool masks_vary() const override {
    const auto varies = [](const StatedMask& mask) { return mask.entry.period != 1; };
    return description_->channels.size() > 1 ||
           std::ranges::any_of(description_->channels[0].masks, varies) || inner_->masks_vary();
  }

 private:
  EncodedFrame scaled(PooledBuffer floats, int64_t number) const {
    struct Walk {
      const double* first;
      int64_t step;
    };
    const auto walk = [&](const StatedNumbers& numbers, const double* otherwise) {
      if (numbers.values.empty()) return Walk{otherwise, 0};
      const int64_t size = numbers.for_each_pixel ? shape().pixels() : 1;
      return Walk{&numbers.values[numbers.entry.of(number) * size], numbers.for_each_pixel};
    };
    static constexpr double zero = 0, one = 1;
    const Walk offset = walk(description_->offset, &zero);
    const Walk factor = walk(description_->factor, &one);
    const std::span<float> values = floats_in(floats);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      if (!std::isfinite(values[i])) continue;
      const auto count = static_cast<float>((values[i] + offset.first[i * offset.step]) *
                                            factor.first[i * factor.step]);
      values[i] = std::isfinite(count) ? count : NAN;
    }
    return judged_frame(std::move(floats));
  }

  StackPointer inner_;
  std::shared_ptr<const PixelDescription> description_;
  int64_t first_image_;
  Store remarks_;
  Fault shortfall_;
};

}  // namespace

PixelFormat ChannelDescription::format_of(int64_t image) const {
  PixelFormat stated = format;
  // Writers put 0 or -1 for a saturation that they do not know.
  if (const double highest = saturation.at(image, 0); highest > 0) stated.highest_valid = highest;
  if (const double lowest = underload.at(image, NAN); lowest < stated.highest_valid) {
    stated.lowest_valid = lowest;
  }
  return stated;
}

StackPointer described_stack(StackPointer stack,
                             std::shared_ptr<const PixelDescription> description,
                             int64_t first_image) {
  if (!description) return stack;
  return std::make_shared<DescribedStack>(std::move(stack), std::move(description), first_image);
}

}  // namespace ringsum
