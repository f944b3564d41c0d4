// Any bytes as the head of a file that may hold a node of a chunk index.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "hdf5/metadata_hints.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::span bytes(data, size);
  const std::vector<uint64_t> children = ringsum::hdf5::index_children(bytes);
  if (children.size() > 64) std::abort();
  // Each address is stored there, after the one before.
  std::span rest = bytes;
  for (const uint64_t child : children) {
    const auto address = std::bit_cast<std::array<uint8_t, 8>>(child);
    const auto found = std::search(rest.begin(), rest.end(), address.begin(), address.end());
    if (found == rest.end()) std::abort();
    rest = {found + address.size(), rest.end()};
  }
  return 0;
}
