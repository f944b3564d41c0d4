#include "source/files/mosaic.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <unordered_set>

namespace ringsum {
namespace {

// Which of the region's images this image of the stack is; negative if none.
int64_t ordinal_in(const Region& region, const Stack& stack, int64_t image) {
  int64_t ordinal = 0, weight = 1;
  for (size_t axis = region.leading.size(); axis-- > 0;) {
    const int64_t size = stack.dimensions()[axis];
    const int64_t along = region.leading[axis].ordinal_of(image % size);
    if (along < 0) return -1;
    ordinal += along * weight;
    weight *= region.leading[axis].size;
    image /= size;
  }
  return ordinal;
}

// The inverse; negative if the stack does not reach that far.
int64_t image_of(const Region& region, const Stack& stack, int64_t ordinal) {
  int64_t image = 0, weight = 1;
  for (size_t axis = region.leading.size(); axis-- > 0;) {
    const AxisSelection& selection = region.leading[axis];
    const int64_t position = selection.at(ordinal % selection.size);
    if (position >= stack.dimensions()[axis]) return -1;
    image += position * weight;
    weight *= stack.dimensions()[axis];
    ordinal /= selection.size;
  }
  return image;
}

bool lies_within(const Region& region, const Stack& stack) {
  const Rectangle& part = region.rectangle;
  return region.leading.size() + 2 == stack.dimensions().size() && part.y >= 0 && part.x >= 0 &&
         part.y + part.shape.rows <= stack.shape().rows &&
         part.x + part.shape.columns <= stack.shape().columns;
}

// Whether the rectangles, from the `first`-th on, leave no pixel of `wanted` bare.
template <class RectangleAt>
bool is_covered(const Rectangle& wanted, const RectangleAt& rectangle_at, size_t first,
                size_t count) {
  if (wanted.shape.rows <= 0 || wanted.shape.columns <= 0) return true;
  const int64_t end_y = wanted.y + wanted.shape.rows;
  const int64_t end_x = wanted.x + wanted.shape.columns;
  for (size_t i = first; i < count; ++i) {
    const Rectangle& part = rectangle_at(i);
    const int64_t top = std::max(wanted.y, part.y), left = std::max(wanted.x, part.x);
    const int64_t bottom = std::min(end_y, part.y + part.shape.rows);
    const int64_t right = std::min(end_x, part.x + part.shape.columns);
    if (top >= bottom || left >= right) continue;
    const Rectangle remainders[] = {{wanted.y, wanted.x, {top - wanted.y, wanted.shape.columns}},
                                    {bottom, wanted.x, {end_y - bottom, wanted.shape.columns}},
                                    {top, wanted.x, {bottom - top, left - wanted.x}},
                                    {top, right, {bottom - top, end_x - right}}};
    return std::ranges::all_of(remainders, [&](const Rectangle& rest) {
      return is_covered(rest, rectangle_at, i + 1, count);
    });
  }
  return false;
}

void fill(Mask& mask, const Rectangle& part, uint8_t value) {
  for (int64_t y = part.y; y < part.y + part.shape.rows; ++y) {
    std::fill_n(&mask.values[y * mask.shape.columns + part.x], part.shape.columns, value);
  }
}

Store with_why_slow(Store store, const std::vector<Piece>& pieces, Shape shape) {
  const bool whole_frames = std::ranges::all_of(pieces, [&](const Piece& piece) {
    return piece.to.rectangle.shape == shape && piece.source->shape() == shape;
  });
  if (!whole_frames) store.why_slow = "each frame is pieced together from parts";
  return store;
}

// The pixels that lie in none of the rectangles.
class Gaps final : public MaskSet {
 public:
  Gaps(Shape shape, std::vector<Rectangle> covered) : shape_(shape), covered_(std::move(covered)) {}

  Mask read(int64_t) const override {
    Mask mask{shape_, std::vector<uint8_t>(shape_.pixels(), masked)};
    for (const Rectangle& part : covered_) fill(mask, part, 0);
    return mask;
  }

 private:
  Shape shape_;
  std::vector<Rectangle> covered_;
};

// What the piece takes of a mask of its source, and where that goes.
MaskUse moved_by(const Piece& piece, MaskUse use) {
  const Rectangle &from = piece.from.rectangle, &to = piece.to.rectangle;
  const int64_t top = std::max(use.y, from.y), left = std::max(use.x, from.x);
  use.part = {use.part.y + top - use.y,
              use.part.x + left - use.x,
              {std::min(use.y + use.part.shape.rows, from.y + from.shape.rows) - top,
               std::min(use.x + use.part.shape.columns, from.x + from.shape.columns) - left}};
  use.y = to.y + top - from.y;
  use.x = to.x + left - from.x;
  return use;
}

class Mosaic final : public Stack {
 public:
  Mosaic(const std::vector<int64_t>& sizes, Store store, std::vector<Piece> pieces)
      : Stack(sizes, with_why_slow(std::move(store), pieces, {sizes.end()[-2], sizes.back()})),
        pieces_(std::move(pieces)) {
    for (size_t i = 0; i < pieces_.size(); ++i) add_piece(i);
    std::ranges::sort(spans_, {}, &Span::first);
    for (size_t i = 1; i < spans_.size(); ++i) {
      spans_[i].reach = std::max(spans_[i].reach, spans_[i - 1].reach);
    }
    const auto rectangle_at = [&](size_t i) { return rectangles_[i]; };
    if (!is_covered({0, 0, shape()}, rectangle_at, 0, rectangles_.size())) {
      gaps_.emplace(shape(), rectangles_);
    }
  }

  EncodedFrame open(int64_t image, const ValidityRules& validity) const override {
    const std::vector<Use> uses = uses_of(image);
    if (!covers(uses)) unmapped_.raise();
    if (is_whole(uses.back())) return open_use(uses.back(), validity);
    std::vector<EncodedFrame> parts;
    parts.reserve(uses.size());
    for (const Use& use : uses) parts.push_back(decode_use(use, validity));
    return assemble(uses, parts, validity.rules);
  }

  int64_t prepare(int64_t image) const override {
    if (!store().why_slow.empty()) return image_count() - image;
    for (const Use& use : uses_of(image)) {
      if (use.image >= 0) use.piece->source->prepare(use.image);
    }
    return 1;
  }

  void list_extents(int64_t image, std::vector<Extent>& extents) const override {
    for (const Use& use : uses_of(image)) {
      if (use.image >= 0) use.piece->source->list_extents(use.image, extents);
    }
  }

  // An image of several pieces is said to lie in the first that has a fault, or else in the first.
  Location locate(int64_t image) const override {
    const std::vector<Use> uses = uses_of(image);
    if (!covers(uses)) return {&store(), image, &unmapped_};
    if (is_whole(uses.back())) return locate_use(uses.back());
    for (const Use& use : uses) {
      if (const Location found = locate_use(use); found.fault != nullptr) return found;
    }
    return locate_use(uses.front());
  }

  void list_stores(std::vector<const Store*>& stores) const override {
    stores.push_back(&store());
    for (const Stack* source : sources()) source->list_stores(stores);
  }

  void list_descriptions(std::vector<const PixelDescription*>& descriptions) const override {
    for (const Stack* source : sources()) source->list_descriptions(descriptions);
  }

  void list_masks(int64_t image, std::vector<MaskUse>& masks) const override {
    if (gaps_) masks.push_back({&*gaps_, 0, {0, 0, shape()}});
    const std::vector<Use> uses = uses_of(image);
    const bool hides_others = !uses.empty() && is_whole(uses.back());
    std::vector<MaskUse> inner;
    for (const Use& use : std::span(uses).last(hides_others ? 1 : uses.size())) {
      inner.clear();
      if (use.image >= 0) use.piece->source->list_masks(use.image, inner);
      for (const MaskUse& mask : inner) {
        const MaskUse moved = moved_by(*use.piece, mask);
        if (moved.part.shape.rows > 0 && moved.part.shape.columns > 0) masks.push_back(moved);
      }
    }
  }

  bool masks_vary() const override {
    return std::ranges::any_of(sources(), [](const Stack* source) {
      if (source->masks_vary()) return true;
      std::vector<MaskUse> masks;
      if (source->image_count() > 0) source->list_masks(0, masks);
      return !masks.empty();
    });
  }

 private:
  struct Span {
    int64_t first;
    int64_t reach;  // the last image of this piece or of any that starts before it
    size_t piece;
  };
  struct Use {
    const Piece* piece;
    int64_t ordinal;
    int64_t image;  // in the source; negative if that is too short
  };

  std::vector<const Stack*> sources() const {
    std::vector<const Stack*> sources;
    std::unordered_set<const Stack*> listed;
    for (const Piece& piece : pieces_) {
      if (listed.insert(piece.source.get()).second) sources.push_back(piece.source.get());
    }
    return sources;
  }

  void add_piece(size_t index) {
    const Piece& piece = pieces_[index];
    if (!lies_within(piece.to, *this) || !lies_within(piece.from, *piece.source)) {
      throw InputError(piece.source->store().name() + " does not have the shape that " +
                       store().name() + " expects of it");
    }
    const int64_t first = piece.to.image_count() > 0 ? image_of(piece.to, *this, 0) : -1;
    if (first < 0) return;
    const int64_t last = image_of(piece.to, *this, piece.to.image_count() - 1);
    spans_.push_back({first, last < 0 ? image_count() : last, index});
    if (std::ranges::find(rectangles_, piece.to.rectangle) == rectangles_.end()) {
      rectangles_.push_back(piece.to.rectangle);
    }
  }

  std::vector<Use> uses_of(int64_t image) const {
    std::vector<Use> uses;
    auto span = std::ranges::upper_bound(spans_, image, {}, &Span::first);
    while (span != spans_.begin() && (--span)->reach >= image) {
      const Piece& piece = pieces_[span->piece];
      const int64_t ordinal = ordinal_in(piece.to, *this, image);
      if (ordinal < 0) continue;
      uses.push_back({&piece, ordinal, image_of(piece.from, *piece.source, ordinal)});
    }
    std::ranges::sort(uses, {}, &Use::piece);
    return uses;
  }

  bool covers(const std::vector<Use>& uses) const {
    const auto rectangle_at = [&](size_t i) { return uses[i].piece->to.rectangle; };
    return !uses.empty() && std::ranges::all_of(rectangles_, [&](const Rectangle& wanted) {
      return is_covered(wanted, rectangle_at, 0, uses.size());
    });
  }

  bool is_whole(const Use& use) const {
    return use.piece->to.rectangle.shape == shape() && use.piece->source->shape() == shape();
  }

  Location locate_use(const Use& use) const {
    if (use.image < 0) return {&use.piece->source->store(), use.ordinal, &too_short_};
    Location location = use.piece->source->locate(use.image);
    if (location.store->innermost_images == use.piece->images_to_a_frame) {
      location.image /= use.piece->images_to_a_frame;
    }
    return location;
  }

  EncodedFrame open_use(const Use& use, const ValidityRules& validity) const {
    if (use.image < 0) too_short_.raise();
    return use.piece->source->open(use.image, validity);
  }

  EncodedFrame decode_use(const Use& use, const ValidityRules& validity) const {
    const Stack& source = *use.piece->source;
    try {
      EncodedFrame frame = open_use(use, validity);
      frame.format = narrowed(frame.format, validity.format);
      if (frame.encoding == Encoding::raw && frame.bytes->data()) return frame;
      PooledBuffer pixels;
      raw_pixels(frame, source.shape(), pixels);
      return {Encoding::raw, frame.format, to_frame_bytes(std::move(pixels))};
    } catch (const FrameError& error) {
      throw FrameError(error.status(), "in " + source.store().file.string() + ", " + error.what());
    }
  }

  EncodedFrame assemble(const std::vector<Use>& uses, const std::vector<EncodedFrame>& parts,
                        const PixelRules& rules) const {
    const bool alike = std::ranges::all_of(
        parts, [&](const EncodedFrame& part) { return part.format == parts[0].format; });
    const size_t width = alike ? pixel_bytes(parts[0].format.type) : sizeof(float);
    PooledBuffer pixels(shape().pixels() * width);
    std::memset(pixels.data(), 0, pixels.size());
    for (size_t i = 0; i < uses.size(); ++i) {
      const Piece& piece = *uses[i].piece;
      const Shape source = piece.source->shape();
      const PooledBuffer floats = alike ? PooledBuffer() : to_valid_floats(parts[i], source, rules);
      copy_rectangle(alike ? parts[i].bytes->data() : floats.data(), source.columns,
                     piece.from.rectangle, pixels.data(), shape().columns, piece.to.rectangle.y,
                     piece.to.rectangle.x, width);
    }
    if (!alike) return judged_frame(std::move(pixels));
    return {Encoding::raw, parts[0].format, to_frame_bytes(std::move(pixels))};
  }

  std::vector<Piece> pieces_;
  std::vector<Span> spans_;            // by first image
  std::vector<Rectangle> rectangles_;  // each place that some piece fills, once
  std::optional<Gaps> gaps_;
  const Fault unmapped_{FrameStatus::missing,
                        "no source is given for the frame, or for a part of it"};
  const Fault too_short_{FrameStatus::missing, "the dataset ends before this frame"};
};

}  // namespace

StackPointer make_mosaic(const std::vector<int64_t>& dimensions, Store store,
                         std::vector<Piece> pieces) {
  return std::make_shared<Mosaic>(dimensions, std::move(store), std::move(pieces));
}

}  // namespace ringsum
