#include "output/chunk_tree.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>
#include <vector>

namespace ringsum {
namespace {

// Every field falls into 64-bit words. A node is
//   "TREE", type, level and entry count | left sibling | right sibling | entries | a last key
// and an entry is a key and the address of a chunk or node. A key is
//   the chunk's size and filter mask | its offset along each axis | 0
// Nodes get a page each, leaves first and the root last. A page ends in two words of our own.
using Node = std::array<uint64_t, page_bytes / sizeof(uint64_t)>;

constexpr int64_t fan_out = 64;  // fixed by superblock version 0
constexpr size_t most_pages_at_once = 256;
constexpr uint64_t entry_count_at = 6;
constexpr int header_words = 3;
constexpr uint64_t chunk_node = 0x0145455254;  // "TREE", type 1
constexpr uint64_t no_sibling = ~uint64_t{0};

struct Trailer {
  uint64_t mark = 0x316d7573676e6972;  // "ringsum1"
  uint64_t blank_chunk = 0;
};

int entry_words(const Chunking& chunking) { return chunking.rank + 3; }

// Nodes on each level, from the leaves up.
std::vector<int64_t> level_sizes(int64_t chunks) {
  std::vector<int64_t> sizes;
  do {
    chunks = (chunks + fan_out - 1) / fan_out;
    sizes.push_back(chunks);
  } while (chunks > 1);
  return sizes;
}

struct Level {
  uint64_t height = 0;
  int64_t nodes = 0;
  uint64_t address = 0;
  int64_t children = 0;  // of all its nodes
  int64_t chunks_per_child = 1;
  uint64_t first_child = 0;  // address
  uint64_t child_stride = 0;
};

Node make_node(const Chunking& chunking, const Level& level, int64_t index, StoredChunk blank) {
  const int64_t first = index * fan_out;
  const int64_t entries = std::min(fan_out, level.children - first);
  const uint64_t address = level.address + index * page_bytes;
  Node node = {chunk_node | level.height << 40 | static_cast<uint64_t>(entries) << 48,
               index > 0 ? address - page_bytes : no_sibling,
               index + 1 < level.nodes ? address + page_bytes : no_sibling};
  for (int64_t entry = 0; entry <= entries; ++entry) {
    uint64_t* words = &node[header_words + entry * entry_words(chunking)];
    const int64_t child = first + entry;
    words[1] = std::min(child * level.chunks_per_child, chunking.chunks) * chunking.rows_per_chunk;
    if (entry == entries) break;
    words[0] = blank.bytes;
    words[entry_words(chunking) - 1] = level.first_child + child * level.child_stride;
  }
  node[node.size() - 2] = Trailer().mark;
  node[node.size() - 1] = blank.address;
  return node;
}

}  // namespace

void ChunkTree::create(GrowingHdf5& file, uint64_t object_header, Chunking chunking, Bytes blank) {
  const StoredChunk stored = {file.append(blank), blank.size()};
  const uint64_t first_leaf =
      (stored.address + stored.bytes + page_bytes - 1) / page_bytes * page_bytes;
  Level level = {.address = first_leaf, .children = chunking.chunks, .first_child = stored.address};
  uint64_t root = 0;
  for (const int64_t nodes : level_sizes(chunking.chunks)) {
    level.nodes = nodes;
    std::vector<Node> pages;
    for (int64_t index = 0; index < nodes; ++index) {
      pages.push_back(make_node(chunking, level, index, stored));
      if (index + 1 < nodes && pages.size() < most_pages_at_once) continue;
      root = file.append(bytes_of(pages), page_bytes) + (pages.size() - 1) * page_bytes;
      pages.clear();
    }
    level = {.height = level.height + 1,
             .address = root + page_bytes,
             .children = nodes,
             .chunks_per_child = level.chunks_per_child * fan_out,
             .first_child = level.address,
             .child_stride = page_bytes};
  }
  file.store(file.index_pointer(object_header), root);
}

ChunkTree::ChunkTree(const GrowingHdf5& file, uint64_t object_header, Chunking chunking)
    : file_(file), chunking_(chunking) {
  const std::vector<int64_t> sizes = level_sizes(chunking.chunks);
  const uint64_t tree_bytes = std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) * page_bytes;
  const uint64_t end = file.load<uint64_t>(file.index_pointer(object_header)) + page_bytes;
  if (end % page_bytes != 0 || end < tree_bytes || end > file.file().size()) {
    reject_foreign_layout();
  }
  first_leaf_ = end - tree_bytes;
  const auto first = file.load<Trailer>(first_leaf_ + page_bytes - sizeof(Trailer));
  const auto last = file.load<Trailer>(end - sizeof(Trailer));
  if (first.mark != Trailer().mark || first.blank_chunk != last.blank_chunk) {
    reject_foreign_layout();
  }
  blank_ = first.blank_chunk;
}

uint64_t ChunkTree::address(int64_t chunk) const {
  const auto stored =
      file_.load<uint64_t>(entry_address(chunk) + (entry_words(chunking_) - 1) * sizeof(uint64_t));
  return stored == blank_ ? 0 : stored;
}

void ChunkTree::set(int64_t first, std::span<const StoredChunk> stored) const {
  const int words = entry_words(chunking_);
  while (!stored.empty()) {
    const int64_t count = std::min<int64_t>(std::ssize(stored), fan_out - first % fan_out);
    Node entries = {};
    for (int64_t at = 0; at < count; ++at) {
      entries[at * words] = stored[at].bytes;
      entries[at * words + 1] = (first + at) * chunking_.rows_per_chunk;
      entries[at * words + words - 1] = stored[at].address;
    }
    file_.file().write(entry_address(first), bytes_of(std::span(entries).first(count * words)));
    first += count;
    stored = stored.subspan(count);
  }
}

// Only the last node that is shown on each level counts fewer entries than it holds. Leaves come
// first, so a node is right before its parent shows it.
void ChunkTree::show(int64_t chunks) {
  if (chunks == shown_) return;
  int64_t last_before = std::max<int64_t>(0, std::exchange(shown_, chunks) - 1);
  uint64_t level = first_leaf_;
  int64_t last = chunks - 1;
  for (const int64_t nodes : level_sizes(chunking_.chunks)) {
    const auto count_entries = [&](int64_t node, int64_t entries) {
      file_.store(level + node * page_bytes + entry_count_at, static_cast<uint16_t>(entries));
    };
    last_before /= fan_out;
    for (int64_t node = last_before; node < last / fan_out; ++node) count_entries(node, fan_out);
    count_entries(last / fan_out, last % fan_out + 1);
    last /= fan_out;
    level += nodes * page_bytes;
  }
}

uint64_t ChunkTree::drop_lost_chunks(uint64_t blank_bytes) const {
  uint64_t used = 0;
  Node leaf = {};
  for (int64_t chunk = 0; chunk < chunking_.chunks; ++chunk) {
    if (chunk % fan_out == 0) leaf = file_.load<Node>(first_leaf_ + chunk / fan_out * page_bytes);
    const uint64_t* entry = &leaf[header_words + chunk % fan_out * entry_words(chunking_)];
    const uint64_t start = entry[entry_words(chunking_) - 1];
    const uint64_t bytes = static_cast<uint32_t>(entry[0]);
    if (start > file_.end() || bytes > file_.end() - start) {
      set(chunk, StoredChunk{blank_, blank_bytes});
    } else {
      used = std::max(used, start + bytes);
    }
  }
  return used;
}

uint64_t ChunkTree::entry_address(int64_t chunk) const {
  const uint64_t word = header_words + chunk % fan_out * entry_words(chunking_);
  return first_leaf_ + chunk / fan_out * page_bytes + word * sizeof(uint64_t);
}

}  // namespace ringsum
