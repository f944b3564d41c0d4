// A stack that is pieced together from others: a virtual dataset, or a detector's modules.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "source/files/pixels.hpp"
#include "source/files/stack.hpp"

namespace ringsum {

// Along one axis: `size` positions, in blocks of `block` that begin every `stride` from `start`.
struct AxisSelection {
  int64_t start = 0;
  int64_t size = 0;
  int64_t block = 1;
  int64_t stride = 1;

  int64_t at(int64_t ordinal) const { return start + ordinal / block * stride + ordinal % block; }
  // The inverse of at(); negative for a position that is not selected.
  int64_t ordinal_of(int64_t position) const;
  bool is_contiguous() const { return size <= block || stride == block; }
};

// The same rectangle in each of several planes.
struct Region {
  std::vector<AxisSelection> leading;  // one for each axis but the last two
  Rectangle rectangle;

  int64_t planes() const;
};

// The n-th plane of `from` fills the n-th plane of `to`. Their rectangles have the same shape.
struct Piece {
  StackPointer source;
  Region from;
  Region to;
  int64_t planes_to_a_frame = 1;  // in the source, where it holds each module as a plane
};

// A later piece covers an earlier one. A plane that lacks pixels which others have is missing.
// Throws InputError if a piece lies outside either image.
StackPointer make_mosaic(const std::vector<int64_t>& dimensions, Store store,
                         std::vector<Piece> pieces);

}  // namespace ringsum
