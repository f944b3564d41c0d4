// Which pixel values are invalid, in a form that every kernel can test the same way.
#pragma once

#include <cstdint>

#include "common/pixel_rules.hpp"

namespace ringsum {

// A value's pattern is its 32 bits: signed integers sign-extended, floats as they are stored. Any
// range of values is at most two ranges of patterns, so one test serves all types, and works on bit
// planes too.
struct Validity {
  struct Interval {
    uint32_t low;
    uint32_t high;  // included
  };
  // Too low, too high and two dummies, each on either side of zero; a detector's four flags; the
  // two runs of NaN; and what lies above both the overloads and the valid range.
  static constexpr int max_intervals = 16;

  PixelType type = PixelType::uint32;
  // Every pattern below 2^plain_bits is valid; -1 if not even 0 is.
  int plain_bits = 32;
  int count = 0;
  Interval invalid[max_intervals] = {};  // ascending
  uint32_t overloads = 0;                // a bit for each interval that holds overloads
};

// Agrees with judge_pixel on every value.
Validity make_validity(const PixelFormat& format, const PixelRules& rules);

}  // namespace ringsum
