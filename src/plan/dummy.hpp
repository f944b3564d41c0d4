// The values that stand for "no measurement".
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "plan/recipe.hpp"

namespace ringsum {

// What DECTRIS and Jungfrau detectors write, before it is cast to the pixel type.
constexpr Dummy detector_dummy{-2, 1.5};

// The dummy that holds for pixels of type T. In uint8, 253 and 254 are ordinary counts.
template <class T>
std::optional<Dummy> dummy_for(const Recipe& recipe) {
  if (recipe.dummy) return recipe.dummy;
  if (!recipe.geometry.detector.flags_invalid_pixels || std::is_same_v<T, uint8_t>) return {};
  return Dummy{double(T(int64_t(detector_dummy.value))), detector_dummy.tolerance};
}

// In float32, as pyFAI tests it.
inline bool is_dummy(float value, const Dummy& dummy) {
  return std::abs(value - float(dummy.value)) <= float(dummy.tolerance);
}

}  // namespace ringsum
