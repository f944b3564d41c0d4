// An image that recipes and plans share, so that copying them copies no pixels.
#pragma once

#include <memory>
#include <span>
#include <utility>

#include "ringsum/types.hpp"

namespace ringsum {

template <class T>
struct SharedImage {
  Shape shape;
  std::span<const T> values;
  std::shared_ptr<const void> owner;  // of `values`

  SharedImage() = default;
  SharedImage(std::shared_ptr<const Image<T>> image)
      : shape(image->shape), values(image->values), owner(std::move(image)) {}
  SharedImage(Image<T> image) : SharedImage(std::make_shared<const Image<T>>(std::move(image))) {}

  bool empty() const { return values.empty(); }
};

}  // namespace ringsum
