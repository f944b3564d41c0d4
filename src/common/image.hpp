// Row-major two-dimensional arrays.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringsum {

struct Shape {
  int64_t rows = 0;
  int64_t columns = 0;

  int64_t pixels() const { return rows * columns; }
  bool operator==(const Shape&) const = default;
};

inline std::string to_string(Shape shape) {
  return std::to_string(shape.rows) + " x " + std::to_string(shape.columns);
}

template <class T>
struct Image {
  Shape shape;
  std::vector<T> values;

  bool empty() const { return values.empty(); }
};

// Non-zero excludes the pixel.
using Mask = Image<uint8_t>;

}  // namespace ringsum
