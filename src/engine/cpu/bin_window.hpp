// A bin's azimuthal error and sigma clipping, without its pixels side by side.
//
// A pass sums the core of the bin, the pixels within a window, and lists the others. Clipping then
// goes through the list alone, which is right as long as it would keep the whole window. If it
// would not, the bin needs another pass with a narrower one.
#pragma once

#include <limits>
#include <optional>
#include <vector>

#include "engine/reference_statistics.hpp"

namespace ringsum::cpu {

// The values of s / n within `reach` of `centre`.
struct Window {
  static constexpr float everything = std::numeric_limits<float>::infinity();
  static constexpr float nothing = -1;

  float centre = 0;
  float reach = everything;
};

// With d = w (s - centre n).
struct Core {
  Window window;
  Moments moments;
  double deviations = 0;  // d
  double squares = 0;     // d^2
  double cross = 0;       // w n d
  bool are_counts = true;

  // The sum of w^2 (s - mean n)^2.
  double spread(double mean) const;
};

// Likely to lie within all that clipping will keep of a bin of which this core is a sample.
Window inner_window(const Core& core, const ErrorRules& rules);

// `whole` has the bin's sums with every pixel valid. Without a result, `next` is the window to try.
// The listed pixels are used up.
std::optional<ReducedBin> settle_bin(const Core& core, std::vector<Sample>& listed,
                                     const Moments& whole, const ErrorRules& rules, Window& next);

}  // namespace ringsum::cpu
