#include "source/files/stack.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/limits.hpp"

namespace ringsum {
namespace {

class AbsentStack final : public Stack {
 public:
  using Stack::Stack;
  EncodedFrame open(int64_t, const ValidityRules&) const override { store().fault.raise(); }
};

}  // namespace

Stack::Stack(std::vector<int64_t> dimensions, Store store)
    : dimensions_(std::move(dimensions)), store_(std::move(store)) {
  if (dimensions_.size() < 2 || shape().rows == 0 || shape().columns == 0) {
    throw InputError(store_.name() + " holds no images: it needs rows and columns");
  }
  const auto [rows, columns] = shape();
  if (rows < 0 || columns < 0 || rows > limits::frame_pixels / columns) {
    throw InputError(fmt::format("{} has frames of {} pixels; the limit is {} pixels",
                                 store_.name(), to_string(shape()), limits::frame_pixels));
  }
  for (const int64_t size : std::span(dimensions_).first(dimensions_.size() - 2)) {
    if (size < 0 || size > limits::frames / std::max<int64_t>(images_, 1)) {
      throw InputError(
          fmt::format("{} has more frames than the limit, {}", store_.name(), limits::frames));
    }
    images_ *= size;
  }
  if (dimensions_.size() > 3) store_.innermost_images = dimensions_.end()[-3];
}

Location Stack::locate(int64_t image) const {
  return {&store_, image, store_.fault.any() ? &store_.fault : nullptr};
}

StackPointer absent_stack(std::vector<int64_t> dimensions, Store store) {
  return std::make_shared<AbsentStack>(std::move(dimensions), std::move(store));
}

EncodedFrame frame_in_memory(PooledBuffer bytes, PixelType type, Encoding encoding) {
  return {encoding, {.type = type}, to_frame_bytes(std::move(bytes))};
}

}  // namespace ringsum
