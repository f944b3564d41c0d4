#include "source/images/unpack.hpp"

#define ZLIB_CONST
#include <zlib.h>
#ifdef RINGSUM_HAVE_BZIP2
#include <bzlib.h>
#endif

#include <algorithm>
#include <new>

#include "codec/compression.hpp"
#include "source/images/content.hpp"

namespace ringsum::images {
namespace {

using Input = std::span<const uint8_t>;

// Unpacks the stream at the front of `in` into `out` from `filled` on, and returns where it ends
// there. `out` grows up to `most` bytes, and is full if the stream holds that many or more.
size_t append_deflate(Input& in, PooledBuffer& out, size_t filled, size_t most) {
  // EDF writers give either wrapper either name.
  const Wrapper wrapper = !in.empty() && in[0] == 0x1f ? Wrapper::gzip : Wrapper::zlib;
  for (;; out.resize(std::min(4 * out.size() + 4096, most))) {
    if (const auto size = inflate_stream(wrapper, in, out.span().subspan(filled))) {
      return filled + *size;
    }
    if (out.size() == most) return most;
  }
}

#ifdef RINGSUM_HAVE_BZIP2
size_t append_bzip2(Input& in, PooledBuffer& out, size_t filled, size_t most) {
  constexpr size_t piece = size_t{1} << 30;
  bz_stream state{};
  if (BZ2_bzDecompressInit(&state, 0, 0) != BZ_OK) throw std::bad_alloc();
  const std::unique_ptr<bz_stream, int (*)(bz_stream*)> closer(&state, BZ2_bzDecompressEnd);
  while (filled < most) {
    if (filled == out.size()) out.resize(std::min(2 * filled + 4096, most));
    const size_t given = std::min(in.size(), piece), space = std::min(out.size() - filled, piece);
    state.next_in = reinterpret_cast<char*>(const_cast<uint8_t*>(in.data()));
    state.avail_in = given;
    state.next_out = reinterpret_cast<char*>(out.data() + filled);
    state.avail_out = space;
    const int status = BZ2_bzDecompress(&state);
    in = in.subspan(given - state.avail_in);
    filled += space - state.avail_out;
    if (status == BZ_STREAM_END) break;
    if (status != BZ_OK) fail("the compressed data are damaged (bzip2)");
    if (in.empty() && state.avail_out > 0) fail("the bzip2 data are cut short");
  }
  return filled;
}
#else
size_t append_bzip2(Input&, PooledBuffer&, size_t, size_t) {
  fail("this build cannot read bzip2: install libbz2-dev and build again");
}
#endif

// Writers pad with zeros or blanks. Anything else has to be a further stream.
bool is_padding(Input rest) {
  return std::all_of(rest.begin(), rest.end(), [](uint8_t byte) { return !byte || byte == ' '; });
}

}  // namespace

std::string_view name(Packing packing) {
  constexpr std::string_view names[] = {"none", "gzip", "zlib", "bzip2"};
  return names[static_cast<int>(packing)];
}

PooledBuffer unpack(Packing packing, Input packed, size_t likely_size, size_t limit) {
  constexpr size_t best_deflate_ratio = 1032;
  PooledBuffer result(std::min({likely_size, limit, packed.size() * best_deflate_ratio}));
  const auto append = packing == Packing::bzip2 ? append_bzip2 : append_deflate;
  size_t filled = 0;
  do {
    // One byte past the limit tells "exactly full" from "too large".
    filled = append(packed, result, filled, limit + 1);
    if (filled > limit) fail("the {} data unpack to more than {} bytes", name(packing), limit);
  } while (!is_padding(packed));
  result.resize(filled);
  return result;
}

// libdeflate cannot stop within a stream, so a gzip file's header is zlib's one job.
PooledBuffer unpack_start(Packing packing, Input packed, size_t size) {
  PooledBuffer result(size);
  if (packing == Packing::bzip2) {
    result.resize(append_bzip2(packed, result, 0, size));
    return result;
  }
  constexpr int with_gzip_wrapper = 16;
  z_stream state{};
  if (inflateInit2(&state, MAX_WBITS + with_gzip_wrapper) != Z_OK) throw std::bad_alloc();
  state.next_in = packed.data();
  state.avail_in = packed.size();
  state.next_out = result.data();
  state.avail_out = size;
  const int status = inflate(&state, Z_NO_FLUSH);
  inflateEnd(&state);
  if (status == Z_DATA_ERROR) fail("the gzip data are corrupt");
  result.resize(size - state.avail_out);
  return result;
}

}  // namespace ringsum::images
