// The pixel types that engines take, all little-endian. Sources turn 64-bit pixels into float32.
#pragma once

#include <cstdint>
#include <string_view>

#include "ringsum/types.hpp"

namespace ringsum {

// Calls `visitor` with a zero of the matching C++ type.
template <class Visitor>
constexpr decltype(auto) visit_pixel_type(PixelType type, Visitor&& visitor) {
  switch (type) {
    case PixelType::uint8:
      return visitor(uint8_t{});
    case PixelType::int8:
      return visitor(int8_t{});
    case PixelType::uint16:
      return visitor(uint16_t{});
    case PixelType::int16:
      return visitor(int16_t{});
    case PixelType::uint32:
      return visitor(uint32_t{});
    case PixelType::int32:
      return visitor(int32_t{});
    case PixelType::float32:
      break;
  }
  return visitor(float{});
}

constexpr int pixel_bytes(PixelType type) {
  return visit_pixel_type(type, [](auto zero) { return int{sizeof(zero)}; });
}

constexpr std::string_view name(PixelType type) {
  constexpr std::string_view names[] = {"uint8",  "int8",  "uint16", "int16",
                                        "uint32", "int32", "float32"};
  return names[static_cast<int>(type)];
}

}  // namespace ringsum
