// The chunk index of a dataset that is chunked along its first axis: a version 1 B-tree.
//
// The tree is written whole before the run, with every entry pointing at one blank chunk. So rows
// that were never written read as blank however the run ended, at no cost in disk space, and
// storing a chunk changes one entry, which lies within one page.
#pragma once

#include <cstdint>

#include "output/growing_hdf5.hpp"

namespace ringsum {

struct Chunking {
  int rank = 0;  // of the dataset; 3 at most
  int64_t chunks = 0;
  int64_t rows_per_chunk = 0;
};

struct StoredChunk {
  uint64_t address = 0;
  uint64_t bytes = 0;
};

class ChunkTree {
 public:
  // Gives an empty dataset its tree. Nothing else may append to the file meanwhile.
  static void create(GrowingHdf5& file, uint64_t object_header, Chunking chunking, Bytes blank);

  // Throws RunError unless the tree is one that create() wrote.
  ChunkTree(const GrowingHdf5& file, uint64_t object_header, Chunking chunking);

  // 0 for a chunk that is still blank.
  uint64_t address(int64_t chunk) const;
  void set(int64_t chunk, StoredChunk stored) const { set(chunk, std::span(&stored, 1)); }
  // Consecutive chunks, with one write for each leaf.
  void set(int64_t first, std::span<const StoredChunk> stored) const;

  // Hides from libhdf5 all but the first `chunks`, as a copy would store each of the others.
  void show(int64_t chunks);

  // Makes blank the chunks that lie past the end of the file, as a power cut can leave them.
  // Returns where the last of the others ends.
  uint64_t drop_lost_chunks(uint64_t blank_bytes) const;

 private:
  uint64_t entry_address(int64_t chunk) const;

  const GrowingHdf5& file_;
  Chunking chunking_;
  uint64_t first_leaf_ = 0;
  uint64_t blank_ = 0;
  int64_t shown_ = 0;
};

}  // namespace ringsum
