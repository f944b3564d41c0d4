#include "hdf5/metadata_hints.hpp"

#include <algorithm>
#include <string_view>

#include "codec/byte_order.hpp"
#include "common/input_file.hpp"
#include "common/parallel.hpp"

namespace ringsum::hdf5 {
namespace {

constexpr uint64_t head_bytes = 64 << 10, tail_bytes = 16 << 10;
constexpr uint64_t index_node_bytes = 4200;  // enough for a dataset with five axes

void fetch_header(const std::filesystem::path& path) try {
  const Descriptor file(path);
  const uint64_t size = file.stamp().size, tail = size - std::min(size, tail_bytes);
  file.request(tail, size - tail);
  file.request(0, head_bytes);
  std::vector<uint8_t> head(head_bytes);
  head.resize(file.read_some(0, head));
  for (const uint64_t child : index_children(head)) file.request(child, index_node_bytes);
} catch (const FrameError&) {  // NOLINT(bugprone-empty-catch): whoever opens the file reports it
}

bool is_header_cold(const std::filesystem::path& path) try {
  const Descriptor file(path);
  return file.stamp().size > 0 && file.waits_for(0);
} catch (const FrameError&) {
  return false;
}

}  // namespace

void fetch_headers(size_t count, const std::function<std::filesystem::path(size_t)>& file_at) {
  if (count < 3 || !(is_header_cold(file_at(count / 2)) || is_header_cold(file_at(count - 1)))) {
    return;
  }
  const auto threads = static_cast<int>(std::clamp<uint64_t>(most_open_files() / 16, 1, 32));
  parallel_for(int64_t(count), threads, [&](int64_t index, int) { fetch_header(file_at(index)); });
}

// After 24 bytes, keys and addresses take turns. A key is 8 bytes of size and filter mask, and then
// 8 for each axis and 8 more. The last two of those are 0 where chunks span whole rows, so the
// first address is the first word that follows two zeros, which gives the length of a key.
std::vector<uint64_t> index_children(std::span<const uint8_t> bytes) {
  constexpr size_t first_key = 24, word_bytes = 8, most_children = 64, longest_key = 7;
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  for (size_t at = 0; (at = text.find("TREE\x01", at)) != text.npos; ++at) {
    if (bytes.size() - at < first_key) break;
    const bool is_leaf = bytes[at + 5] == 0;
    if (is_leaf) continue;
    const size_t words = (bytes.size() - at - first_key) / word_bytes;
    const auto word = [&](size_t index) {
      return index < words ? load_little_endian(&bytes[at + first_key + index * word_bytes], 8) : 0;
    };
    for (size_t key = 3; key <= longest_key; ++key) {
      if (word(key - 2) != 0 || word(key - 1) != 0 || word(key) == 0) continue;
      std::vector<uint64_t> children(std::min<size_t>(
          {load_little_endian(&bytes[at + 6], 2), most_children, words / (key + 1)}));
      for (size_t i = 0; i < children.size(); ++i) children[i] = word(key + i * (key + 1));
      return children;
    }
  }
  return {};
}

}  // namespace ringsum::hdf5
