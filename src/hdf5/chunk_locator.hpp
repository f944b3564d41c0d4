// Where a dataset's chunks lie in its file. They are looked up a window at a time, when needed.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "common/input_file.hpp"
#include "common/shared_cache.hpp"
#include "hdf5/driver.hpp"
#include "hdf5/layout.hpp"

namespace ringsum::hdf5 {

// The places of some consecutive chunks.
struct ChunkWindow {
  std::vector<ChunkPlace> places;                      // of size 0 where there is no chunk
  std::vector<std::pair<size_t, std::string>> damage;  // by position in `places`
};
using ChunkWindows = SharedCache<ChunkWindow>;  // counted in chunks

// Chunks are numbered in row-major order. Every method is thread-safe.
class ChunkLocator {
 public:
  static constexpr int64_t window_chunks = 512;

  ChunkLocator(const Node& dataset, const Layout& layout, std::shared_ptr<ChunkWindows> windows);

  const std::shared_ptr<const InputFile>& file() const { return file_; }
  // How many chunks there are along each axis.
  const std::vector<int64_t>& grid() const { return grid_; }
  // Throws FrameError if the chunk was never written or cannot be found.
  ChunkPlace find(int64_t chunk) const;
  // Looks up the chunk's window now.
  void prepare(int64_t chunk) const;

 private:
  std::shared_ptr<const ChunkWindow> window_of(int64_t chunk) const;
  ChunkWindow look_up(const Node& dataset, int64_t first, int64_t count) const;

  std::shared_ptr<const InputFile> file_;
  std::string dataset_;
  std::vector<int64_t> chunk_;
  std::vector<int64_t> grid_;
  int64_t count_ = 1;
  std::shared_ptr<ChunkWindows> windows_;
  std::shared_ptr<const ChunkWindow> all_;  // for a dataset of a few chunks
};

}  // namespace ringsum::hdf5
