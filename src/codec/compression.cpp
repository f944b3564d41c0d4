#include "codec/compression.hpp"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#ifdef RINGSUM_HAVE_BLOSC
#include <blosc.h>
#endif
#ifdef RINGSUM_HAVE_DEFLATE
#include <libdeflate.h>
#endif

#include "ringsum/error.hpp"

namespace ringsum {

void throw_damaged(const std::string& cause) { throw FrameError(FrameStatus::damaged, cause); }

std::span<const uint8_t> take_bytes(std::span<const uint8_t>& rest, size_t count) {
  if (count > rest.size()) throw_damaged("the chunk ends before its blocks do");
  const auto taken = rest.first(count);
  rest = rest.subspan(count);
  return taken;
}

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

#ifdef RINGSUM_HAVE_DEFLATE
bool has_deflate() { return true; }

std::optional<size_t> inflate_stream(Wrapper wrapper, std::span<const uint8_t>& in,
                                     std::span<uint8_t> out) {
  thread_local const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)>
      context(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!context) throw std::bad_alloc();
  const auto decompress =
      wrapper == Wrapper::gzip ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex;
  size_t used = 0, size = 0;
  const libdeflate_result result =
      decompress(context.get(), in.data(), in.size(), out.data(), out.size(), &used, &size);
  if (result == LIBDEFLATE_INSUFFICIENT_SPACE) return std::nullopt;
  if (result != LIBDEFLATE_SUCCESS) throw_damaged("the gzip data are corrupt or cut short");
  in = in.subspan(used);
  return size;
}
#else
bool has_deflate() { return false; }

std::optional<size_t> inflate_stream(Wrapper, std::span<const uint8_t>&, std::span<uint8_t>) {
  throw_damaged("this build cannot read gzip: install libdeflate-dev and build again");
}
#endif

size_t expand_zlib(std::span<const uint8_t> in, std::span<uint8_t> out) {
  if (const std::optional<size_t> size = inflate_stream(Wrapper::zlib, in, out)) return *size;
  throw_damaged("the gzip data are corrupt");
}

// h5py's own compressor, which no distribution ships as a plugin. The top three bits of a control
// byte give a match's length, with 0 for a run of literals and 7 for "add the next byte".
size_t expand_lzf(std::span<const uint8_t> in, std::span<uint8_t> out) {
  size_t done = 0;
  while (!in.empty()) {
    const size_t kind = in[0] >> 5, low_bits = take_bytes(in, 1)[0] & 31;
    const size_t length =
        kind == 0 ? low_bits + 1 : kind + 2 + (kind == 7 ? take_bytes(in, 1)[0] : 0);
    if (length > out.size() - done) throw_damaged("the LZF data are corrupt");
    if (kind == 0) {
      std::ranges::copy(take_bytes(in, length), &out[done]);
    } else {
      const size_t distance = (low_bits << 8 | take_bytes(in, 1)[0]) + 1;
      if (distance > done) throw_damaged("the LZF data are corrupt");
      for (size_t i = done; i < done + length; ++i) out[i] = out[i - distance];
    }
    done += length;
  }
  return done;
}

#ifdef RINGSUM_HAVE_BLOSC
bool has_blosc() { return true; }

size_t expand_blosc(std::span<const uint8_t> in, std::span<uint8_t> out) {
  size_t stated = 0;
  // The library trusts the header's lengths unless it is asked to check them first.
  if (blosc_cbuffer_validate(in.data(), in.size(), &stated) != 0 || stated > out.size() ||
      blosc_decompress_ctx(in.data(), out.data(), stated, 1) != static_cast<int>(stated)) {
    throw_damaged("the Blosc data are corrupt");
  }
  return stated;
}
#else
bool has_blosc() { return false; }

size_t expand_blosc(std::span<const uint8_t>, std::span<uint8_t>) {
  throw_damaged("this build has no Blosc");
}
#endif

}  // namespace ringsum
