// Whole numbers as files store them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ringsum {

constexpr uint64_t load_big_endian(const uint8_t* bytes, size_t width) {
  uint64_t value = 0;
  for (size_t i = 0; i < width; ++i) value = value << 8 | bytes[i];
  return value;
}

constexpr uint64_t load_little_endian(const uint8_t* bytes, size_t width) {
  uint64_t value = 0;
  for (size_t i = width; i > 0; --i) value = value << 8 | bytes[i - 1];
  return value;
}

constexpr void store_big_endian(uint64_t value, uint8_t* bytes, size_t width) {
  for (size_t i = width; i > 0; --i, value >>= 8) bytes[i - 1] = static_cast<uint8_t>(value);
}

}  // namespace ringsum
