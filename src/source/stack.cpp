#include "source/stack.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/limits.hpp"

namespace ringsum {
namespace {

class AbsentStack final : public Stack {
 public:
  using Stack::Stack;
  EncodedFrame open(int64_t) const override { store().fault.raise(); }
};

class BufferBytes final : public FrameBytes {
 public:
  explicit BufferBytes(Buffer bytes) : bytes_(std::move(bytes)) {}
  size_t size() const override { return bytes_.size(); }
  void read(size_t offset, std::span<uint8_t> out) const override {
    std::copy_n(bytes_.data() + offset, out.size(), out.data());
  }
  const uint8_t* data() const override { return bytes_.data(); }
  size_t held_bytes() const override { return bytes_.capacity(); }

 private:
  Buffer bytes_;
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
    if (size < 0 || size > limits::frames / std::max<int64_t>(planes_, 1)) {
      throw InputError(
          fmt::format("{} has more frames than the limit, {}", store_.name(), limits::frames));
    }
    planes_ *= size;
  }
  if (dimensions_.size() > 3) store_.innermost_planes = dimensions_.end()[-3];
}

Location Stack::locate(int64_t plane) const {
  return {&store_, plane, store_.fault.any() ? &store_.fault : nullptr};
}

StackPointer absent_stack(std::vector<int64_t> dimensions, Store store) {
  return std::make_shared<AbsentStack>(std::move(dimensions), std::move(store));
}

EncodedFrame frame_in_memory(Buffer bytes, PixelType type, Encoding encoding) {
  return {encoding, {.type = type}, std::make_shared<BufferBytes>(std::move(bytes))};
}

void add_mask(Mask& mask, const Mask& more) {
  if (mask.empty()) {
    mask = more;
  } else {
    for (size_t i = 0; i < more.values.size(); ++i) mask.values[i] |= more.values[i];
  }
}

}  // namespace ringsum
