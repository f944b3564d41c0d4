// What --resume parses of an output itself: the superblock, an object header and a chunk index.
#include <sys/mman.h>
#include <unistd.h>

#include <string>

#include "output/chunk_tree.hpp"
#include "ringsum/error.hpp"

// The input is an object header and whatever it points at. It gets a sound superblock in front.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ringsum;
  constexpr uint64_t header_at = 48;
  static const int memory = memfd_create("output", 0);
  static const File file = File::existing("/proc/self/fd/" + std::to_string(memory));
  if (ftruncate(memory, 0) != 0) __builtin_trap();
  std::string superblock = "\x89HDF\r\n\x1a\n";
  superblock.resize(header_at);
  file.write(0, bytes_of(superblock));
  file.write(header_at, std::as_bytes(std::span(data, size)));
  try {
    const GrowingHdf5 growing(file);
    const ChunkTree index(growing, header_at, {.rank = 2, .chunks = 3, .rows_per_chunk = 8});
    index.address(2);
    index.drop_lost_chunks(1);
    index.set(2, {header_at, 1});
  } catch (const RunError&) {
    return 0;
  }
  if (file.size() != header_at + size) __builtin_trap();
  return 0;
}
