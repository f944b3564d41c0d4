// The compression libraries. Each function returns the number of bytes it put in `out`, and throws
// FrameError if `in` is damaged or expands to more than fits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace ringsum {

size_t expand_lz4_block(std::span<const uint8_t> in, std::span<uint8_t> out);
size_t expand_zstd(std::span<const uint8_t> in, std::span<uint8_t> out);
size_t expand_zlib(std::span<const uint8_t> in, std::span<uint8_t> out);
size_t expand_lzf(std::span<const uint8_t> in, std::span<uint8_t> out);
size_t expand_blosc(std::span<const uint8_t> in, std::span<uint8_t> out);

// Takes one stream off the front of `in`. Gives nothing, and leaves `in`, if `out` is too small.
enum class Wrapper : uint8_t { gzip, zlib };
std::optional<size_t> inflate_stream(Wrapper wrapper, std::span<const uint8_t>& in,
                                     std::span<uint8_t> out);

// These are optional at build time.
bool has_deflate();
bool has_blosc();

// Splits `count` bytes off the front of a chunk.
std::span<const uint8_t> take_bytes(std::span<const uint8_t>& rest, size_t count);

[[noreturn]] void throw_damaged(const std::string& cause);

}  // namespace ringsum
