#include "output/row_store.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "codec/bitshuffle.hpp"

namespace ringsum {
namespace {

// Readers pay for each chunk, and for all of a chunk when they want one row.
constexpr int64_t chunk_target_bytes = 128 << 10;
// Rows that are compressed here are written while the core's cache still has them.
constexpr size_t most_gathered_bytes = 512 << 10;

std::vector<std::byte> blank_chunk(const RowLayout& layout) {
  std::vector<std::byte> chunk(layout.chunking().rows_per_chunk * layout.row_bytes());
  if (layout.element == RowLayout::Element::float32) {
    const float nan = std::numeric_limits<float>::quiet_NaN();
    for (size_t at = 0; at < chunk.size(); at += sizeof nan) {
      std::memcpy(&chunk[at], &nan, sizeof nan);
    }
  }
  return chunk;
}

std::vector<uint8_t> compress(Bytes floats) {
  // Most planes of a cake are noise: this nearly halves the time, for 3 % more bytes.
  constexpr int acceleration = 8;
  return encode_bitshuffle_lz4({reinterpret_cast<const uint8_t*>(floats.data()), floats.size()},
                               sizeof(float), 0, acceleration);
}

std::vector<std::byte> stored_blank_chunk(const RowLayout& layout) {
  std::vector<std::byte> blank = blank_chunk(layout);
  if (!layout.compressed) return blank;
  const std::vector<uint8_t> packed = compress(blank);
  return {bytes_of(packed).begin(), bytes_of(packed).end()};
}

StoredChunk append_chunk(GrowingHdf5& file, Bytes bytes) {
  return {file.append(bytes), bytes.size()};
}

}  // namespace

int64_t RowLayout::row_bytes() const {
  int64_t bytes = element == Element::float32 ? int64_t{sizeof(float)} : cause_bytes;
  for (size_t axis = 1; axis < shape.size(); ++axis) bytes *= shape[axis];
  return bytes;
}

Chunking RowLayout::chunking() const {
  int64_t rows =
      compressed ? 1 : std::clamp<int64_t>(chunk_target_bytes / row_bytes(), 1, shape[0]);
  if (stripe_rows > 0) rows = int64_t(std::bit_floor(uint64_t(std::min(rows, stripe_rows))));
  return {static_cast<int>(shape.size()), (shape[0] + rows - 1) / rows, rows};
}

uint64_t RowLayout::most_bytes() const {
  const uint64_t plain = chunking().rows_per_chunk * row_bytes();
  // LZ4 can grow its input by 1/255 and 16 bytes, for each block of 8 kB.
  return chunking().chunks * (compressed ? plain + plain / 128 + 64 : plain);
}

void RowStore::create(GrowingHdf5& file, uint64_t object_header, const RowLayout& layout) {
  ChunkTree::create(file, object_header, layout.chunking(), stored_blank_chunk(layout));
}

RowStore::RowStore(GrowingHdf5& file, uint64_t object_header, RowLayout layout)
    : file_(file),
      rows_(file, object_header, false),
      layout_(std::move(layout)),
      chunking_(layout_.chunking()),
      index_(file, object_header, chunking_) {
  if (chunking_.rows_per_chunk > 1) blank_ = blank_chunk(layout_);
}

RowStore::Staged RowStore::stage(int64_t first, int64_t count, const std::byte* rows,
                                 int64_t stride, std::span<const Bytes> packed) {
  const auto row = [&](int64_t index) { return Bytes(rows + index * stride, layout_.row_bytes()); };
  Staged staged;
  if (chunking_.rows_per_chunk == 1) {
    staged.chunks.push_back({first, append_rows(count, rows, stride, packed)});
    return staged;
  }
  for (int64_t index = 0; index < count;) {
    const int64_t chunk = (first + index) / chunking_.rows_per_chunk;
    const int64_t within = (first + index) % chunking_.rows_per_chunk;
    const int64_t end = std::min(count, index + chunking_.rows_per_chunk - within);
    std::vector<std::byte> piece;
    piece.reserve((end - index) * layout_.row_bytes());
    for (; index < end; ++index) piece.insert(piece.end(), row(index).begin(), row(index).end());
    // No other thread has rows in a whole chunk, so it needs no lock, and no blank copy first.
    if (piece.size() == blank_.size() && index_.address(chunk) == 0) {
      staged.chunks.push_back({chunk, {append_chunk(file_, piece)}});
    } else {
      staged.pieces.push_back(
          {place_chunk(chunk) + within * layout_.row_bytes(), std::move(piece)});
    }
  }
  return staged;
}

// A chunk for each. Every write takes the file's lock in the kernel, so one takes many rows.
std::vector<StoredChunk> RowStore::append_rows(int64_t count, const std::byte* rows, int64_t stride,
                                               std::span<const Bytes> packed) {
  std::vector<StoredChunk> stored;
  stored.reserve(count);
  while (std::ssize(stored) < count) {
    std::vector<Bytes> pieces;
    std::vector<std::vector<uint8_t>> own;
    size_t bytes = 0, own_bytes = 0;
    for (int64_t row = std::ssize(stored); row < count && own_bytes < most_gathered_bytes; ++row) {
      Bytes piece(rows + row * stride, layout_.row_bytes());
      if (layout_.compressed && !packed.empty() && !packed[row].empty()) {
        piece = packed[row];
      } else if (layout_.compressed) {
        piece = bytes_of(own.emplace_back(compress(piece)));
        own_bytes += piece.size();
      }
      pieces.push_back(piece);
      bytes += piece.size();
    }
    uint64_t address = file_.append_zeros(bytes);
    file_.file().write_all(address, pieces);
    for (const Bytes piece : pieces) {
      stored.push_back({address, piece.size()});
      address += piece.size();
    }
  }
  return stored;
}

void RowStore::commit(const Staged& staged) {
  for (const Staged::Chunks& chunks : staged.chunks) index_.set(chunks.first, chunks.stored);
  for (const Staged::Piece& piece : staged.pieces) file_.file().write(piece.address, piece.rows);
}

bool RowStore::is_blank(int64_t first, int64_t count) {
  const std::scoped_lock lock(placing_);
  const int64_t last_chunk = (first + count - 1) / chunking_.rows_per_chunk;
  for (int64_t chunk = first / chunking_.rows_per_chunk; chunk <= last_chunk; ++chunk) {
    if (index_.address(chunk) != 0) return false;
  }
  return true;
}

void RowStore::set_rows(int64_t rows) {
  index_.show((rows + chunking_.rows_per_chunk - 1) / chunking_.rows_per_chunk);
  rows_.set(rows);
}

uint64_t RowStore::drop_lost_chunks() const {
  return index_.drop_lost_chunks(stored_blank_chunk(layout_).size());
}

// Zeros are a hole in the file, so this takes no space.
void RowStore::unshare_blank_text(int64_t rows) {
  const uint64_t bytes = chunking_.rows_per_chunk * layout_.row_bytes();
  for (int64_t chunk = 0; chunk * chunking_.rows_per_chunk < rows; ++chunk) {
    if (index_.address(chunk) == 0)
      index_.set(chunk, StoredChunk{file_.append_zeros(bytes), bytes});
  }
}

// Gives the chunk a blank copy of its own the first time, and returns its address.
uint64_t RowStore::place_chunk(int64_t chunk) {
  const std::scoped_lock lock(placing_);
  if (const uint64_t address = index_.address(chunk)) return address;
  const StoredChunk stored = append_chunk(file_, blank_);
  index_.set(chunk, stored);
  return stored.address;
}

}  // namespace ringsum
