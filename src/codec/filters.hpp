// The HDF5 filters that we undo ourselves, so that they need neither a plugin nor libhdf5's lock.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "codec/pooled_buffer.hpp"

namespace ringsum {

// The numbers under which The HDF Group has registered them.
namespace filter_id {
constexpr int gzip = 1, shuffle = 2, fletcher32 = 3;
constexpr int lzf = 32000, blosc = 32001, lz4 = 32004, bitshuffle = 32008, zstd = 32015;
}  // namespace filter_id

struct Filter {
  int id = 0;
  std::vector<unsigned> parameters;

  unsigned parameter(size_t index) const {
    return index < parameters.size() ? parameters[index] : 0;
  }
};

// Such as "bitshuffle-LZ4", or "filter 307" for one that we do not know.
std::string describe(const Filter& filter);
bool can_undo(const Filter& filter);
bool is_bitshuffle_lz4(const Filter& filter, size_t element_bytes);

// Replaces `data` by what went into the filter, which is at most `limit` bytes. Throws FrameError.
void undo_filter(const Filter& filter, size_t limit, PooledBuffer& data);

}  // namespace ringsum
