// Any bytes as the output of each HDF5 filter that we undo.
#include <algorithm>
#include <cstdlib>

#include "codec/filters.hpp"
#include "ringsum/error.hpp"

// The first four bytes are the filter, the element's width, the block size and bitshuffle's codec.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ringsum;
  using namespace filter_id;
  constexpr int ids[] = {gzip, shuffle, fletcher32, lzf, blosc, lz4, bitshuffle, zstd};
  constexpr size_t limit =
      60'000;  // so small that PooledBuffer leaves it to malloc, and ASan sees it
  if (size < 4 || size > limit) return 0;
  const Filter filter{ids[data[0] % std::size(ids)], {data[1], 0, data[1], data[2], data[3]}};
  PooledBuffer chunk(size - 4);
  std::copy(data + 4, data + size, chunk.data());
  try {
    undo_filter(filter, limit, chunk);
    if (chunk.size() > limit) std::abort();
  } catch (const FrameError&) {
    // Rejecting it is as good as decoding it.
  }
  return 0;
}
