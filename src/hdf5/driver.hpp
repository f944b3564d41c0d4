// The file driver through which libhdf5 reads our inputs. Unlike its default driver this one
// - neither takes nor heeds locks, nor the mark that a writer leaves in a file it has open;
// - opens truncated files, and fails only the reads that lie past the end;
// - holds no descriptor of its own;
// - can tell where libhdf5 would read a chunk from. That is the one way to list chunks in linear
//   time, with true offsets, in every version of the library.
#pragma once

#include <hdf5.h>

#include <cstdint>

namespace ringsum::hdf5 {

// Both need the Lock.
hid_t read_only_driver();

struct ChunkPlace {
  uint64_t offset = 0;  // from the start of the file, user block included
  uint64_t size = 0;
  uint32_t skipped_filters = 0;  // bit i stands for filter i of the pipeline
};

// Finds the chunk whose first element is at `corner`, in a file that open_read_only opened. If
// there is none it returns false, and last_error() says why.
bool find_chunk(hid_t dataset, const hsize_t* corner, ChunkPlace& place);

}  // namespace ringsum::hdf5
