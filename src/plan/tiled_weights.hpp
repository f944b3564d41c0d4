// The plan's weights, cut into tiles of consecutive pixels and sorted by bin within each, so that a
// tile can be integrated while it is in cache, with its sums in registers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/buffer.hpp"
#include "plan/quad.hpp"

namespace ringsum {

struct Plan;

class TiledWeights {
 public:
  struct Tile {
    std::span<const Run> runs;
    std::span<const Quad> quads;  // of each run in turn
  };

  // `tile_pixels` is a power of two, 16384 at most.
  TiledWeights(const Plan& plan, int64_t tile_pixels, int threads);

  const std::vector<Tile>& tiles() const { return tiles_; }

 private:
  std::vector<Tile> tiles_;
  Arena storage_;
};

}  // namespace ringsum
