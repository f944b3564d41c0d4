#include "codec/filters.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "codec/bitshuffle.hpp"
#include "codec/byte_order.hpp"
#include "codec/compression.hpp"
#include "codec/transpose.hpp"

namespace ringsum {
namespace {

using Input = std::span<const uint8_t>;

// The parameters of the bitshuffle filter, and the values of the last.
enum : uint8_t { element_size_at = 2, block_size_at = 3, compression_at = 4 };
enum : uint8_t { uncompressed = 0, with_lz4 = 2, with_zstd = 3 };

// As in the plugin, any other value means none. A dataset made from another's properties has its
// parameters twice over, and so a version number in this place.
unsigned compression_of(const Filter& filter) {
  const unsigned stated = filter.parameter(compression_at);
  return stated == with_lz4 || stated == with_zstd ? stated : unsigned{uncompressed};
}

// The bitshuffle and LZ4 filters both begin with the decoded size and the block size.
PooledBuffer buffer_of_stated_size(Input in, size_t limit) {
  const uint64_t size = load_big_endian(take_bytes(in, bitshuffle_header_bytes).data(), 8);
  if (size > limit) throw_damaged(fmt::format("the chunk's header promises {} bytes", size));
  return PooledBuffer(size);
}

PooledBuffer undo_bitshuffle(const Filter& filter, Input in, size_t limit) {
  const unsigned compression = compression_of(filter);
  const int width = static_cast<int>(filter.parameter(element_size_at));
  PooledBuffer out =
      compression == uncompressed ? PooledBuffer(in.size()) : buffer_of_stated_size(in, limit);
  if (compression == with_lz4) {
    decode_bitshuffle_lz4(in, width, out.span());
  } else if (compression == with_zstd) {
    decode_bitshuffle_zstd(in, width, out.span());
  } else {
    decode_bitshuffle_plain(in, width, filter.parameter(block_size_at), out.span());
  }
  return out;
}

PooledBuffer undo_lz4(Input in, size_t limit) {
  PooledBuffer out = buffer_of_stated_size(in, limit);
  const size_t block_bytes = load_big_endian(&take_bytes(in, bitshuffle_header_bytes)[8], 4);
  if (block_bytes == 0) throw_damaged("the LZ4 block size is zero");
  for (size_t done = 0; done < out.size(); done += block_bytes) {
    const auto target = out.span().subspan(done, std::min(block_bytes, out.size() - done));
    const Input block = take_bytes(in, load_big_endian(take_bytes(in, 4).data(), 4));
    if (block.size() == target.size()) {  // a block that would not shrink is stored as it is
      std::ranges::copy(block, target.begin());
    } else if (expand_lz4_block(block, target) != target.size()) {
      throw_damaged("an LZ4 block holds too few bytes");
    }
  }
  return out;
}

PooledBuffer undo_shuffle(Input in, size_t width) {
  PooledBuffer out(in.size());
  if (width == 0 || width > in.size()) width = 1;
  from_byte_planes(in.data(), in.size() / width, width, out.data());
  const size_t loose = in.size() % width;
  std::ranges::copy(in.last(loose), out.span().last(loose).begin());
  return out;
}

// Two running sums of big-endian 16-bit words, in ones' complement arithmetic.
uint32_t fletcher32(Input in) {
  uint64_t low = 0, high = 0;
  const auto fold = [](uint64_t sum) { return sum == 0 ? 0 : (sum - 1) % 65535 + 1; };
  constexpr size_t bytes_between_folds = size_t{1} << 20;
  while (!in.empty()) {
    const Input piece = take_bytes(in, std::min(in.size(), bytes_between_folds));
    for (size_t i = 0; i + 1 < piece.size(); i += 2) high += low += piece[i] << 8 | piece[i + 1];
    if (piece.size() % 2 != 0) high += low += piece.back() << 8;
    low = fold(low);
    high = fold(high);
  }
  return static_cast<uint32_t>(high << 16 | low);
}

void strip_checksum(PooledBuffer& data) {
  if (data.size() < 4) throw_damaged("the chunk is too short to hold its checksum");
  const uint64_t stored = load_little_endian(data.span().last(4).data(), 4);
  data.resize(data.size() - 4);
  if (stored != fletcher32(data.span())) throw_damaged("the chunk fails its Fletcher32 checksum");
}

PooledBuffer expanded(size_t (*expand)(Input, std::span<uint8_t>), Input in, size_t limit) {
  PooledBuffer out(limit);
  out.resize(expand(in, out.span()));
  return out;
}

PooledBuffer undone(const Filter& filter, Input in, size_t limit) {
  switch (filter.id) {
    case filter_id::gzip:
      return expanded(expand_zlib, in, limit);
    case filter_id::shuffle:
      return undo_shuffle(in, filter.parameter(0));
    case filter_id::lzf:
      return expanded(expand_lzf, in, limit);
    case filter_id::blosc:
      return expanded(expand_blosc, in, limit);
    case filter_id::lz4:
      return undo_lz4(in, limit);
    case filter_id::zstd:
      return expanded(expand_zstd, in, limit);
    default:
      return undo_bitshuffle(filter, in, limit);
  }
}

}  // namespace

std::string describe(const Filter& filter) {
  if (filter.id == filter_id::bitshuffle && can_undo(filter)) {
    const unsigned compression = compression_of(filter);
    if (compression == uncompressed) return "bitshuffle";
    return compression == with_lz4 ? "bitshuffle-LZ4" : "bitshuffle-zstd";
  }
  constexpr std::pair<int, const char*> names[] = {
      {filter_id::gzip, "gzip"}, {filter_id::shuffle, "shuffle"},
      {filter_id::lzf, "LZF"},   {filter_id::fletcher32, "Fletcher32"},
      {filter_id::lz4, "LZ4"},   {filter_id::blosc, "Blosc"},
      {filter_id::zstd, "zstd"}};
  for (const auto& [id, name] : names) {
    if (id == filter.id) return name;
  }
  return fmt::format("filter {}", filter.id);
}

bool can_undo(const Filter& filter) {
  switch (filter.id) {
    case filter_id::gzip:
      return has_deflate();
    case filter_id::shuffle:
    case filter_id::fletcher32:
    case filter_id::lzf:
    case filter_id::lz4:
    case filter_id::zstd:
      return true;
    case filter_id::blosc:
      return has_blosc();
    case filter_id::bitshuffle: {
      const unsigned width = filter.parameter(element_size_at);
      return width > 0 && width <= 65536;
    }
    default:
      return false;
  }
}

bool is_bitshuffle_lz4(const Filter& filter, size_t element_bytes) {
  return filter.id == filter_id::bitshuffle && filter.parameter(compression_at) == with_lz4 &&
         filter.parameter(element_size_at) == element_bytes;
}

void undo_filter(const Filter& filter, size_t limit, PooledBuffer& data) {
  if (!can_undo(filter)) throw_damaged("there is no decoder for " + describe(filter));
  if (filter.id == filter_id::fletcher32) {
    strip_checksum(data);
  } else {
    data = undone(filter, data.span(), limit);
  }
}

}  // namespace ringsum
