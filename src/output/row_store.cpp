#include "output/row_store.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "codec/bitshuffle.hpp"

namespace ringsum {
namespace {

// Readers pay for each chunk, and for all of a chunk when they want one row.
constexpr int64_t chunk_target_bytes = 128 << 10;

std::vector<std::byte> blank_chunk(const RowLayout& layout) {
  std::vector<std::byte> chunk(layout.grid().rows_per_chunk * layout.row_bytes());
  if (layout.element == RowLayout::Element::float32) {
    const float nan = std::numeric_limits<float>::quiet_NaN();
    for (size_t at = 0; at < chunk.size(); at += sizeof nan) {
      std::memcpy(&chunk[at], &nan, sizeof nan);
    }
  }
  return chunk;
}

std::vector<uint8_t> compress(Bytes floats) {
  return encode_bitshuffle_lz4({reinterpret_cast<const uint8_t*>(floats.data()), floats.size()},
                               sizeof(float));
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

ChunkGrid RowLayout::grid() const {
  const int64_t rows =
      compressed ? 1 : std::clamp<int64_t>(chunk_target_bytes / row_bytes(), 1, shape[0]);
  return {static_cast<int>(shape.size()), (shape[0] + rows - 1) / rows, rows};
}

void RowStore::create(GrowingHdf5& file, uint64_t object_header, const RowLayout& layout) {
  const std::vector<std::byte> blank = blank_chunk(layout);
  if (layout.compressed) {
    ChunkIndex::create(file, object_header, layout.grid(), bytes_of(compress(blank)));
  } else {
    ChunkIndex::create(file, object_header, layout.grid(), blank);
  }
}

RowStore::RowStore(GrowingHdf5& file, uint64_t object_header, RowLayout layout)
    : file_(file),
      layout_(std::move(layout)),
      grid_(layout_.grid()),
      index_(file, object_header, grid_) {
  if (grid_.rows_per_chunk > 1) blank_ = blank_chunk(layout_);
}

RowStore::Staged RowStore::stage(int64_t first, int64_t count, const std::byte* rows,
                                 int64_t stride) {
  const auto row = [&](int64_t index) { return Bytes(rows + index * stride, layout_.row_bytes()); };
  Staged staged;
  staged.first = first;
  if (grid_.rows_per_chunk == 1) {
    for (int64_t index = 0; index < count; ++index) {
      staged.chunks.push_back(layout_.compressed
                                  ? append_chunk(file_, bytes_of(compress(row(index))))
                                  : append_chunk(file_, row(index)));
    }
    return staged;
  }
  const int64_t last_chunk = (first + count - 1) / grid_.rows_per_chunk;
  for (int64_t chunk = first / grid_.rows_per_chunk; chunk <= last_chunk; ++chunk) {
    place_chunk(chunk);
  }
  staged.rows.reserve(count * layout_.row_bytes());
  for (int64_t index = 0; index < count; ++index) {
    const Bytes bytes = row(index);
    staged.rows.insert(staged.rows.end(), bytes.begin(), bytes.end());
  }
  return staged;
}

void RowStore::commit(const Staged& staged) {
  int64_t row = staged.first;
  for (const StoredChunk& chunk : staged.chunks) index_.set(row++, chunk);

  const int64_t row_bytes = layout_.row_bytes();
  for (Bytes rest = staged.rows; !rest.empty();) {
    const int64_t within = row % grid_.rows_per_chunk;
    const int64_t count = std::min<int64_t>(grid_.rows_per_chunk - within, rest.size() / row_bytes);
    file_.file().write(place_chunk(row / grid_.rows_per_chunk) + within * row_bytes,
                       rest.first(count * row_bytes));
    rest = rest.subspan(count * row_bytes);
    row += count;
  }
}

bool RowStore::is_blank(int64_t first, int64_t count) {
  const std::scoped_lock lock(placing_);
  const int64_t last_chunk = (first + count - 1) / grid_.rows_per_chunk;
  for (int64_t chunk = first / grid_.rows_per_chunk; chunk <= last_chunk; ++chunk) {
    if (index_.address(chunk) != 0) return false;
  }
  return true;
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
