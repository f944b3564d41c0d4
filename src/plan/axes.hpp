// The bins of a result.
#pragma once

#include <cstdint>
#include <vector>

namespace ringsum {

struct Axis {
  std::vector<double> centres;
  std::vector<double> edges;  // one more than centres

  int64_t size() const { return static_cast<int64_t>(centres.size()); }
};

// A result row holds the cake, azimuth by azimuth, and then the 1D pattern. Either may be absent.
struct Axes {
  Axis radial;     // in the recipe's unit
  Axis azimuthal;  // degrees; empty without a cake
  bool has_pattern = true;

  int64_t cake_bins() const { return azimuthal.size() * radial.size(); }
  int64_t pattern_bins() const { return has_pattern ? radial.size() : 0; }
  int64_t bins() const { return cake_bins() + pattern_bins(); }
};

}  // namespace ringsum
