// General-purpose compression, around a whole file or one EDF frame. Throws FrameError.
#pragma once

#include <span>
#include <string_view>

#include "codec/pooled_buffer.hpp"

namespace ringsum::images {

enum class Packing : uint8_t { none, gzip, zlib, bzip2 };

std::string_view name(Packing packing);

// `likely_size` is a guess that saves time when right; more than `limit` bytes is an error.
PooledBuffer unpack(Packing packing, std::span<const uint8_t> packed, size_t likely_size,
                    size_t limit);

// Up to `size` bytes of a file's first stream. `packed` may be its start: a block or more of bzip2.
PooledBuffer unpack_start(Packing packing, std::span<const uint8_t> packed, size_t size);

}  // namespace ringsum::images
