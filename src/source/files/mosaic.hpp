// A stack that is pieced together from others: a virtual dataset, or a detector's modules.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "source/files/pixels.hpp"
#include "source/files/stack.hpp"

namespace ringsum {

// The n-th image of `from` fills the n-th image of `to`. Their rectangles have the same shape.
struct Piece {
  StackPointer source;
  Region from;
  Region to;
  int64_t images_to_a_frame = 1;  // in the source, where it holds each module as an image
};

// A later piece covers an earlier one. An image that lacks pixels which others have is missing.
// Throws InputError if a piece lies outside either image.
StackPointer make_mosaic(const std::vector<int64_t>& dimensions, Store store,
                         std::vector<Piece> pieces);

}  // namespace ringsum
