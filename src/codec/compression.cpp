#include "codec/compression.hpp"

#include <lz4.h>
#include <zstd.h>

#include <memory>

#include "common/error.hpp"

namespace ringsum {

void throw_damaged(const std::string& cause) { throw FrameError(FrameStatus::damaged, cause); }

size_t expand_lz4_block(std::span<const uint8_t> in, std::span<uint8_t> out) {
  if (in.size() > LZ4_MAX_INPUT_SIZE || out.size() > LZ4_MAX_INPUT_SIZE) {
    throw_damaged("an LZ4 block is larger than the format allows");
  }
  const int size = LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()),
                                       reinterpret_cast<char*>(out.data()),
                                       static_cast<int>(in.size()), static_cast<int>(out.size()));
  if (size < 0) throw_damaged("an LZ4 block is corrupt");
  return size;
}

size_t expand_zstd(std::span<const uint8_t> in, std::span<uint8_t> out) {
  thread_local const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                                ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  const size_t size =
      ZSTD_decompressDCtx(context.get(), out.data(), out.size(), in.data(), in.size());
  if (ZSTD_isError(size) != 0) {
    throw_damaged(std::string("the Zstandard data are corrupt: ") + ZSTD_getErrorName(size));
  }
  return size;
}

}  // namespace ringsum
