#include "source/files/scan_pixels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "common/shared_cache.hpp"
#include "source/files/description.hpp"

namespace ringsum {
namespace {

constexpr size_t cached_mask_bytes = size_t{1} << 27;

// Calls visit(pixel, mark) for each pixel of a frame of `columns` columns that `use` marks.
template <class Visit>
void for_each_mark(const MaskUse& use, const Mask& mask, int64_t columns, const Visit& visit) {
  for (int64_t y = 0; y < use.part.shape.rows; ++y) {
    const uint8_t* marks = &mask.values[(use.part.y + y) * mask.shape.columns + use.part.x];
    const int64_t first = (use.y + y) * columns + use.x;
    for (int64_t i = 0; i < use.part.shape.columns; ++i) {
      if (marks[i] != 0) visit(first + i, marks[i]);
    }
  }
}

// Keeps the pixels that all of the masks it is shown have in common.
class SharedPixels {
 public:
  // Returns how many pixels the masks mark.
  int64_t add(const std::vector<MaskUse>& uses, Shape shape) {
    if (uses.empty()) {
      shared_.emplace();
      return count_ = 0;
    }
    const auto [known, fresh] = marked_.try_emplace(key_of(uses), 0);
    if (!fresh) return known->second;
    Mask mask = joined(uses, shape);
    known->second = shape.pixels() - std::count(mask.values.begin(), mask.values.end(), 0);
    if (shared_ && count_ == 0) return known->second;
    const uint8_t* before = shared_ ? shared_->values.data() : mask.values.data();
    int64_t count = 0;
    uint8_t* marks = mask.values.data();
    for (int64_t i = 0, end = shape.pixels(); i < end; ++i) {
      count += marks[i] &= before[i] & MaskSet::masked;
    }
    count_ = count;
    shared_ = std::move(mask);
    return known->second;
  }

  int64_t count() const { return count_; }
  Mask take() { return shared_ && count_ > 0 ? std::move(*shared_) : Mask{}; }

 private:
  static std::vector<int64_t> key_of(const std::vector<MaskUse>& uses) {
    std::vector<int64_t> key;
    for (const auto& [set, index, part, y, x] : uses) {
      key.insert(key.end(), {reinterpret_cast<intptr_t>(set), index, part.y, part.x,
                             part.shape.rows, part.shape.columns, y, x});
    }
    return key;
  }

  static Mask joined(const std::vector<MaskUse>& uses, Shape shape) {
    Mask all;
    for (auto use = uses.begin(); use != uses.end(); ++use) {
      if (std::find(uses.begin(), use, *use) != use) continue;
      Mask mask = use->set->read(use->index);
      if (all.empty() && mask.shape == shape && use->part.shape == shape) {
        all = std::move(mask);
        continue;
      }
      if (all.empty()) all = {shape, std::vector<uint8_t>(shape.pixels())};
      for_each_mark(*use, mask, shape.columns,
                    [&](int64_t i, uint8_t mark) { all.values[i] |= mark; });
    }
    return all;
  }

  std::optional<Mask> shared_;
  int64_t count_ = 0;
  std::map<std::vector<int64_t>, int64_t> marked_;
};

// The most pixels that any frame of the range masks, or at least more than are shared.
int64_t add_range(const StackRange& range, SharedPixels& shared) {
  const Stack& stack = *range.stack;
  const bool masks_vary = stack.masks_vary();
  int64_t most = 0;
  std::vector<MaskUse> uses, last;
  bool is_first = true;
  for (int64_t frame = 0; frame < range.frames && !stack.store().fault.any(); ++frame) {
    if (stack.locate(range.image(frame)).fault != nullptr) continue;
    uses.clear();
    stack.list_masks(range.image(frame), uses);
    if (!std::exchange(is_first, false) && uses == last) continue;
    most = std::max(most, shared.add(uses, stack.shape()));
    if (!masks_vary || (most > 0 && shared.count() == 0)) break;
    last.swap(uses);
  }
  return most;
}

EncodedFrame masked_frame(const EncodedFrame& frame, const StackRange& range, int64_t image,
                          const PixelRules& rules) {
  std::vector<MaskUse> uses;
  range.stack->list_masks(image, uses);
  if (uses.empty()) return frame;
  const Shape shape = range.stack->shape();
  PooledBuffer floats = to_valid_floats(frame, shape, rules);
  const std::span<float> values = floats_in(floats);
  for (const MaskUse& use : uses) {
    const auto mask = range.own_masks->get({use.set, use.index}, shape.pixels(), 0, [&] {
      try {
        return use.set->read(use.index);
      } catch (const InputError& error) {
        throw FrameError(FrameStatus::damaged, error.what());
      }
    });
    for_each_mark(use, *mask, shape.columns, [&](int64_t i, uint8_t mark) {
      if ((mark & MaskSet::masked) != 0) {
        values[i] = NAN;
      } else if (!rules.keep_overloads && !std::isnan(values[i])) {
        values[i] = INFINITY;
      }
    });
  }
  return judged_frame(std::move(floats));
}

std::vector<const StatedFlat*> flats_of(const StackRange& range) {
  std::vector<const PixelDescription*> descriptions;
  range.stack->list_descriptions(descriptions);
  std::vector<const StatedFlat*> flats;
  for (const PixelDescription* description : descriptions) {
    const int64_t turn = std::min(range.frames, std::ssize(description->channels));
    for (int64_t frame = 0; frame < turn; ++frame) {
      const auto& flat = description->channel_of(range.image(frame)).flat;
      if (flat) flats.push_back(&*flat);
    }
  }
  return flats;
}

// Detectors that have no flat field store ones, zeros or NaN.
bool corrects_anything(const Image<float>& flat) {
  return std::ranges::any_of(flat.values, [](float value) { return value > 0 && value != 1; });
}

// One plan serves all frames, so they must agree on their flat field.
class SharedFlat {
 public:
  void add(const StackRange& range) {
    bool has_one = false;
    for (const StatedFlat* flat : flats_of(range)) {
      const auto [known, fresh] = corrects_.try_emplace(flat->name, false);
      if (fresh) known->second = take_in(*flat, range.stack->shape());
      has_one |= known->second;
    }
    if (!has_one && range.frames > 0 && range.stack->locate(range.image(0)).fault == nullptr) {
      differ_ = true;
    }
  }

  Image<float> divisor() {
    if (first_ == nullptr) return {};
    if (differ_ && problem_.empty()) problem_ = "the other frames do not have the same one";
    if (!problem_.empty()) {
      if (first_->may_be_left_out) return {};
      throw InputError(fmt::format(
          "the flat field {} has not been applied to the frames, and {}; give one to divide by "
          "with --flat, or go on without any with --trust pixels",
          first_->name, problem_));
    }
    for (float& value : image_.values) value = value > 0 ? 1 / value : NAN;
    return std::move(image_);
  }

 private:
  bool take_in(const StatedFlat& flat, Shape shape) {
    Image<float> image;
    std::string problem;
    try {
      image = flat.read();
      if (!corrects_anything(image)) return false;
      if (image.shape != shape) problem = "it does not have their shape";
      if (!flat.multiplies) problem = "its file does not say whether it multiplies or divides them";
    } catch (const InputError& error) {
      problem = error.what();
    }
    if (first_ == nullptr || (problem_.empty() && !problem.empty())) {
      first_ = &flat;
      problem_ = problem;
      image_ = std::move(image);
    } else {
      const auto same = [](float a, float b) { return a == b || (!(a > 0) && !(b > 0)); };
      differ_ |= !std::ranges::equal(image.values, image_.values, same);
    }
    return true;
  }

  std::map<std::string, bool> corrects_;
  const StatedFlat* first_ = nullptr;
  Image<float> image_;
  std::string problem_;
  bool differ_ = false;
};

}  // namespace

Mask read_series_mask(std::vector<Scan>& scans) {
  SharedPixels shared;
  std::vector<int64_t> most;
  for (const Scan& scan : scans) {
    for (const StackRange& range : scan.ranges) most.push_back(add_range(range, shared));
  }
  const auto cache = std::make_shared<SharedCache<Mask>>(cached_mask_bytes);
  auto marked = most.begin();
  for (Scan& scan : scans) {
    for (StackRange& range : scan.ranges) {
      if (*marked++ <= shared.count()) continue;
      range.own_masks = cache;
      scan.masking = {.file = scan.file,
                      .dataset = scan.dataset,
                      .why_slow = "it masks pixels that other frames keep"};
    }
  }
  return shared.take();
}

Image<float> read_series_flat(const std::vector<Scan>& scans) {
  SharedFlat shared;
  for (const Scan& scan : scans) {
    for (const StackRange& range : scan.ranges) shared.add(range);
  }
  return shared.divisor();
}

EncodedFrame open_scan_frame(const Scan& scan, const StackRange& range, int64_t frame,
                             const PixelRules& rules) {
  const int64_t image = range.image(frame);
  EncodedFrame opened = range.stack->open(image, {.rules = rules, .are_counts = scan.holds_counts});
  return range.own_masks ? masked_frame(opened, range, image, rules) : opened;
}

}  // namespace ringsum
