// libhdf5 reads metadata a little at a time, under its one lock, so each read would wait for the
// storage in turn. These bring it into the page cache with many requests at once. They are only
// hints: a wrong guess or a failure costs time, and changes no result.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

namespace ringsum::hdf5 {

// Fetches the ends of `count` files, where HDF5 and image formats alike keep their headers, unless
// those seem to be in memory. `file_at` is called from many threads, and must not take the Lock.
void fetch_headers(size_t count, const std::function<std::filesystem::path(size_t)>& file_at);

// The addresses of the children of the first node in `bytes` that is an inner one of a chunk index
// (a version 1 B-tree). At most 64.
std::vector<uint64_t> index_children(std::span<const uint8_t> bytes);

}  // namespace ringsum::hdf5
