// NumPy arrays that take over the library's memory.
#pragma once

#include <nanobind/ndarray.h>

#include <utility>
#include <vector>

#include "python/binding.hpp"

namespace ringsum::python {

// One-dimensional, with as many Elements as each T holds. None if it is empty.
template <class Element, class T>
nb::object to_array(std::vector<T> values) {
  static_assert(sizeof(T) % sizeof(Element) == 0);
  if (values.empty()) return nb::none();
  const auto held = std::make_shared<std::vector<T>>(std::move(values));
  const size_t size = std::span(*held).size_bytes() / sizeof(Element);
  return nb::cast(nb::ndarray<nb::numpy, Element>(held->data(), {size}, keeper(held)));
}

// None if it is empty.
template <class T>
nb::object image_array(Image<T> image) {
  if (image.empty()) return nb::none();
  const auto held = std::make_shared<Image<T>>(std::move(image));
  return nb::cast(nb::ndarray<nb::numpy, T>(
      held->values.data(), {size_t(held->shape.rows), size_t(held->shape.columns)}, keeper(held)));
}

}  // namespace ringsum::python
