// The three experiments that every speed figure is quoted on.
//
// ramp    pyFAI's parallelization tutorial: Eiger 4M, uint32, beam on a corner, one Poisson frame
//         plus an offset below 500 that changes from frame to frame.
// powder  Eiger2 4M, uint32, tilted, rings on a background, fresh noise in every frame. Gaps, dead
//         pixels and five more pixels in each frame hold the type's maximum.
// sparse  The same in uint16, with about 1 % of the pixels lit.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "common/pixel_type.hpp"
#include "geometry/geometry.hpp"

namespace ringsum {

struct Workload {
  Geometry geometry;
  PixelType type = PixelType::uint32;
  // The bitshuffle-LZ4 chunk of a frame. Thread-safe.
  std::function<std::vector<uint8_t>(int64_t frame)> chunk;
};

// Throws InputError, listing the names.
Workload make_workload(std::string_view name, uint64_t seed);

}  // namespace ringsum
