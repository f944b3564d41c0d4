// The share of one pixel that goes to one bin.
#pragma once

#include <cstdint>

namespace ringsum {

struct alignas(8) Weight {
  uint32_t bin;
  float value;
};

}  // namespace ringsum
