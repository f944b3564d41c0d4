// Which pixel values are invalid, in a form that every kernel can test the same way.
#pragma once

#include <cstdint>

#include "codec/encoded_frame.hpp"
#include "common/pixel_type.hpp"

namespace ringsum {

struct Recipe;

// A value's pattern is its 32 bits: signed integers sign-extended, floats as they are stored. Any
// range of values is at most two ranges of patterns, so one test serves all types, and works on bit
// planes too.
struct Validity {
  struct Interval {
    uint32_t low;
    uint32_t high;  // included
  };
  // Too low, too high and dummy, each on either side of zero; and the two runs of NaN.
  static constexpr int max_intervals = 8;

  PixelType type = PixelType::uint32;
  // Every pattern below 2^plain_bits is valid; -1 if not even 0 is.
  int plain_bits = 32;
  int count = 0;
  Interval invalid[max_intervals] = {};

  bool rejects(uint32_t pattern) const {
    bool found = false;
    for (int index = 0; index < count; ++index) {
      found |= pattern - invalid[index].low <= invalid[index].high - invalid[index].low;
    }
    return found;
  }
};

Validity make_validity(const Recipe& recipe, const PixelFormat& format);

}  // namespace ringsum
