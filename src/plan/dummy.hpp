// The values that stand for "no measurement".
#pragma once

#include <cmath>

#include "plan/recipe.hpp"

namespace ringsum {

// What DECTRIS and Jungfrau detectors write, before it is cast to the pixel type.
constexpr Dummy detector_dummy{-2, 1.5};

// In float32, as pyFAI tests it.
inline bool is_dummy(float value, const Dummy& dummy) {
  return std::abs(value - float(dummy.value)) <= float(dummy.tolerance);
}

}  // namespace ringsum
