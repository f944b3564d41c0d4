// How a dataset is stored, and what the stacks of one source share.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codec/filters.hpp"
#include "hdf5/driver.hpp"
#include "common/shared_cache.hpp"
#include "hdf5/node.hpp"
#include "source/hdf5/sample_type.hpp"

namespace ringsum::hdf5 {

struct Layout {
  std::vector<int64_t> dimensions;
  SampleType type;
  H5D_layout_t kind = H5D_CONTIGUOUS;
  std::vector<int64_t> chunk;  // empty unless chunked
  std::vector<Filter> filters;
  bool is_external = false;   // its pixels are in raw files
  std::string needs_library;  // why only libhdf5 can decode it; empty if we can
};

// Throws InputError unless the node is a dataset of numbers.
Layout layout_of(const Node& dataset);

// Where the dataset is or should be, with its fault if it is not there.
Store place_of(const Node& dataset);
// Describes the dataset. The caller adds the detour, if there is one.
Store store_of(const Node& dataset, const Layout& layout);

// The places of some consecutive chunks.
struct ChunkWindow {
  std::vector<ChunkPlace> places;                      // of size 0 where there is no chunk
  std::vector<std::pair<size_t, std::string>> damage;  // by position in `places`
};

// These bound the memory and the open files of a run, however many files it has.
struct Caches {
  SharedCache<ChunkWindow> windows{size_t{1} << 17};  // counted in chunks
  SharedCache<PooledBuffer> chunks{0};                // decoded, and counted in bytes
  SharedCache<Node> datasets{8};                      // for those that libhdf5 decodes
};

// Why some of the stack's frames are known to be lost; empty if none is.
std::string first_fault(const Stack& stack);

// The coordinates of the `index`-th element of an array with these `sizes`.
std::vector<int64_t> unravel(int64_t index, std::span<const int64_t> sizes);

}  // namespace ringsum::hdf5
