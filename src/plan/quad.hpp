// The form in which kernels read weights.
#pragma once

#include <cstdint>

namespace ringsum {

// Four weights of one bin. Spare places have weight 0, and repeat a pixel.
struct alignas(8) Quad {
  uint16_t offset[4];  // the pixel's index in its tile times 4, which saves a shift for each weight
  float weight[4];
};

// Consecutive quads of one bin.
struct Run {
  // A run is summed in float32 and then added in float64, so its length bounds the rounding error.
  static constexpr uint32_t max_quads = 16;

  uint32_t bin;
  uint32_t quads;
};

}  // namespace ringsum
