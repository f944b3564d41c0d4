// Parts of an array whose last two axes are an image.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ringsum/types.hpp"

namespace ringsum {

struct Rectangle {
  int64_t y = 0, x = 0;
  Shape shape;

  bool operator==(const Rectangle&) const = default;
};

// Along one axis: `size` positions, in blocks of `block` that begin every `stride` from `start`.
struct AxisSelection {
  int64_t start = 0;
  int64_t size = 0;
  int64_t block = 1;
  int64_t stride = 1;

  int64_t at(int64_t ordinal) const { return start + ordinal / block * stride + ordinal % block; }
  // The inverse of at(); negative for a position that is not selected.
  int64_t ordinal_of(int64_t position) const {
    const int64_t offset = position - start;
    if (offset < 0 || offset % stride >= block) return -1;
    const int64_t ordinal = offset / stride * block + offset % stride;
    return ordinal < size ? ordinal : -1;
  }
  bool is_contiguous() const { return size <= block || stride == block; }
};

// The same rectangle in each of several images.
struct Region {
  std::vector<AxisSelection> leading;  // one for each axis but the last two
  Rectangle rectangle;

  int64_t image_count() const {
    int64_t count = 1;
    for (const AxisSelection& axis : leading) count *= axis.size;
    return count;
  }
};

// The coordinates of the `index`-th element of a row-major array with these `sizes`.
inline std::vector<int64_t> unravel(int64_t index, std::span<const int64_t> sizes) {
  std::vector<int64_t> position(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis]) {
    position[axis] = index % sizes[axis];
  }
  return position;
}

}  // namespace ringsum
