// The compression libraries. Each function returns the number of bytes it put in `out`, and throws
// FrameError if `in` is damaged or expands to more than fits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace ringsum {

size_t expand_lz4_block(std::span<const uint8_t> in, std::span<uint8_t> out);
size_t expand_zstd(std::span<const uint8_t> in, std::span<uint8_t> out);

[[noreturn]] void throw_damaged(const std::string& cause);

}  // namespace ringsum
