#include "source/images/unpack.hpp"

#define ZLIB_CONST
#include <zlib.h>
#ifdef RINGSUM_HAVE_BZIP2
#include <bzlib.h>
#endif
#ifdef RINGSUM_HAVE_DEFLATE
#include <libdeflate.h>
#endif

#include <algorithm>
#include <new>

#include "source/images/damage.hpp"

namespace ringsum::images {
namespace {

using Input = std::span<const uint8_t>;
using Output = std::span<uint8_t>;

unsigned piece_size(size_t size) { return std::min<size_t>(size, size_t{1} << 30); }

class Stream {
 public:
  virtual ~Stream() = default;
  // Drops what it used from the front of both spans. True at the stream's end.
  virtual bool advance(Input& in, Output& out) = 0;
};

class DeflateStream final : public Stream {
 public:
  DeflateStream() {
    constexpr int detect_wrapper = 32;
    if (inflateInit2(&state_, MAX_WBITS + detect_wrapper) != Z_OK) throw std::bad_alloc();
  }
  ~DeflateStream() override { inflateEnd(&state_); }

  bool advance(Input& in, Output& out) override {
    state_.next_in = in.data();
    state_.avail_in = piece_size(in.size());
    state_.next_out = out.data();
    state_.avail_out = piece_size(out.size());
    const int status = inflate(&state_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      fail("the compressed data are damaged ({})", state_.msg ? state_.msg : zError(status));
    }
    in = in.subspan(piece_size(in.size()) - state_.avail_in);
    out = out.subspan(piece_size(out.size()) - state_.avail_out);
    return status == Z_STREAM_END;
  }

 private:
  z_stream state_{};
};

#ifdef RINGSUM_HAVE_BZIP2
class Bzip2Stream final : public Stream {
 public:
  Bzip2Stream() {
    if (BZ2_bzDecompressInit(&state_, 0, 0) != BZ_OK) throw std::bad_alloc();
  }
  ~Bzip2Stream() override { BZ2_bzDecompressEnd(&state_); }

  bool advance(Input& in, Output& out) override {
    state_.next_in = reinterpret_cast<char*>(const_cast<uint8_t*>(in.data()));
    state_.avail_in = piece_size(in.size());
    state_.next_out = reinterpret_cast<char*>(out.data());
    state_.avail_out = piece_size(out.size());
    const int status = BZ2_bzDecompress(&state_);
    if (status != BZ_OK && status != BZ_STREAM_END) fail("the compressed data are damaged (bzip2)");
    in = in.subspan(piece_size(in.size()) - state_.avail_in);
    out = out.subspan(piece_size(out.size()) - state_.avail_out);
    return status == BZ_STREAM_END;
  }

 private:
  bz_stream state_{};
};
#endif

std::unique_ptr<Stream> open_stream(Packing packing) {
  if (packing != Packing::bzip2) return std::make_unique<DeflateStream>();
#ifdef RINGSUM_HAVE_BZIP2
  return std::make_unique<Bzip2Stream>();
#else
  fail("this build cannot read bzip2: install libbz2-dev and build again");
#endif
}

// Writers pad with zeros or blanks. Anything else has to be a further stream.
bool is_padding(Input rest) {
  return std::all_of(rest.begin(), rest.end(), [](uint8_t byte) { return !byte || byte == ' '; });
}

// About twice as fast as zlib. What it cannot do, zlib does, or explains.
bool unpack_at_once([[maybe_unused]] Packing packing, [[maybe_unused]] Input packed,
                    [[maybe_unused]] PooledBuffer& out) {
#ifdef RINGSUM_HAVE_DEFLATE
  if (packing == Packing::bzip2) return false;
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) throw std::bad_alloc();
  const auto decompress =
      packing == Packing::gzip ? libdeflate_gzip_decompress_ex : libdeflate_zlib_decompress_ex;
  size_t used = 0;
  return decompress(decompressor.get(), packed.data(), packed.size(), out.data(), out.size(), &used,
                    nullptr) == LIBDEFLATE_SUCCESS &&
         is_padding(packed.subspan(used));
#else
  return false;
#endif
}

}  // namespace

std::string_view name(Packing packing) {
  constexpr std::string_view names[] = {"none", "gzip", "zlib", "bzip2"};
  return names[static_cast<int>(packing)];
}

PooledBuffer unpack(Packing packing, Input packed, size_t likely_size, size_t limit) {
  constexpr size_t best_deflate_ratio = 1032;
  PooledBuffer result(std::min({likely_size, limit, packed.size() * best_deflate_ratio}));
  if (unpack_at_once(packing, packed, result)) return result;

  auto stream = open_stream(packing);
  size_t filled = 0;
  for (;;) {
    // One byte of room past the limit tells "exactly full" from "too large".
    if (filled == result.size()) result.resize(std::min(2 * filled + 4096, limit + 1));
    Output room = result.span().subspan(filled);
    const bool ended = stream->advance(packed, room);
    filled = result.size() - room.size();
    if (filled > limit) fail("the {} data unpack to more than {} bytes", name(packing), limit);
    if (ended && is_padding(packed)) break;
    if (ended) {
      stream = open_stream(packing);
    } else if (packed.empty() && !room.empty()) {
      fail("the {} data are cut short", name(packing));
    }
  }
  result.resize(filled);
  return result;
}

PooledBuffer unpack_start(Packing packing, Input packed, size_t size) {
  PooledBuffer result(size);
  Output room = result.span();
  open_stream(packing)->advance(packed, room);
  result.resize(size - room.size());
  return result;
}

}  // namespace ringsum::images
