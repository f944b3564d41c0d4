// A chunked dataset whose rows many threads write, in any order, without libhdf5.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "output/chunk_tree.hpp"

namespace ringsum {

constexpr int64_t cause_bytes = 256;

struct RowLayout {
  enum class Element { float32, cause };  // blank as NaN and as empty text

  std::string path;
  std::vector<int64_t> shape;  // the most rows, and then the axes
  Element element = Element::float32;
  bool compressed = false;  // with bitshuffle-LZ4
  int64_t stripe_rows = 0;  // in a part, whose chunks are to hold no rows of the others

  int64_t row_bytes() const;
  Chunking chunking() const;
  // That its chunks can take, each written once.
  uint64_t most_bytes() const;
};

class RowStore {
 public:
  // Rows that have their space in the file but cannot be seen yet.
  struct Staged {
    struct Piece {
      uint64_t address = 0;
      std::vector<std::byte> rows;
    };
    // Whole, new and consecutive.
    struct Chunks {
      int64_t first = 0;
      std::vector<StoredChunk> stored;
    };
    std::vector<Chunks> chunks;
    std::vector<Piece> pieces;  // of chunks that are in the index already
  };

  static void create(GrowingHdf5& file, uint64_t object_header, const RowLayout& layout);
  RowStore(GrowingHdf5& file, uint64_t object_header, RowLayout layout);

  // Takes all the disk space that the rows need, which start `stride` bytes apart. A row of a
  // compressed dataset that has bytes in `packed` is stored as those.
  Staged stage(int64_t first, int64_t count, const std::byte* rows, int64_t stride,
               std::span<const Bytes> packed = {});
  void commit(const Staged& staged);

  // Whether none of these rows can have been written.
  bool is_blank(int64_t first, int64_t count);

  // At least one.
  void set_rows(int64_t rows);

  // As ChunkTree's.
  uint64_t drop_lost_chunks() const;
  // Gives each blank chunk of these rows of text a place of its own, so that libhdf5 can write to
  // it.
  void unshare_blank_text(int64_t rows);

 private:
  std::vector<StoredChunk> append_rows(int64_t count, const std::byte* rows, int64_t stride,
                                       std::span<const Bytes> packed);
  uint64_t place_chunk(int64_t chunk);

  GrowingHdf5& file_;
  DatasetLength rows_;
  RowLayout layout_;
  Chunking chunking_;
  ChunkTree index_;
  std::vector<std::byte> blank_;  // where a chunk has several rows
  std::mutex placing_;
};

}  // namespace ringsum
