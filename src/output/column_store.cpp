#include "output/column_store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr uint16_t version_3_contiguous = 0x0103;
constexpr uint64_t no_address = ~uint64_t{0};

// Precedes the space of a list that can grow.
struct SpaceHeader {
  uint64_t mark = 0x336d7573676e6972;  // "ringsum3"
  int64_t capacity = 0;
};

// A global heap collection is this header and its objects, each with a header and padded to whole
// words. Object 0 is the free space at its end.
struct CollectionHeader {
  uint64_t signature = 0x014c4f4347;  // "GCOL", version 1
  uint64_t bytes = 0;
};

struct HeapObject {
  uint64_t index = 0;  // 16 bits
  uint64_t bytes = 0;
};

constexpr size_t least_collection_bytes = 4096;
constexpr size_t most_heap_objects = 0xffff;

std::vector<std::byte> heap_collection(std::span<const std::string> texts) {
  std::vector<std::byte> heap(sizeof(CollectionHeader));
  const auto add = [&](HeapObject object) {
    const Bytes header = bytes_of(std::span(&object, 1));
    heap.insert(heap.end(), header.begin(), header.end());
  };
  for (size_t at = 0; at < texts.size(); ++at) {
    add({at + 1, texts[at].size()});
    const Bytes text = bytes_of(texts[at]);
    heap.insert(heap.end(), text.begin(), text.end());
    heap.resize((heap.size() + 7) / 8 * 8);
  }
  const size_t bytes = std::max(least_collection_bytes, heap.size() + sizeof(HeapObject));
  add({0, bytes - heap.size()});
  heap.resize(bytes);
  const CollectionHeader header = {.bytes = bytes};
  std::memcpy(heap.data(), &header, sizeof header);
  return heap;
}

}  // namespace

ColumnStore::ColumnStore(GrowingHdf5& file, uint64_t object_header, int64_t element_bytes)
    : file_(file), length_(file, object_header, true), element_bytes_(element_bytes) {
  const uint64_t layout = file.find_message(object_header, GrowingHdf5::Message::layout);
  if (file.load<uint16_t>(layout) != version_3_contiguous) reject_foreign_layout();
  const uint64_t address_at = layout + sizeof version_3_contiguous;
  size_at_ = address_at + sizeof address_;
  const auto bytes = file.load<uint64_t>(size_at_);
  capacity_ = bytes / element_bytes;
  address_ = file.load<uint64_t>(address_at);
  if (address_ != no_address) {
    const auto before = file.load<SpaceHeader>(address_ - sizeof(SpaceHeader));
    if (before.mark == SpaceHeader().mark) capacity_ = before.capacity;
  } else if (bytes > 0) {
    const uint64_t start = file.append_zeros(sizeof(SpaceHeader) + bytes, sizeof(uint64_t));
    file.store(start, SpaceHeader{.capacity = capacity_});
    address_ = start + sizeof(SpaceHeader);
    file.store(address_at, address_);
  }
}

// libhdf5 reads a dataset whose stated size is too large, but copies it only if that is exact.
void ColumnStore::set_length(int64_t length) {
  if (length == length_.get()) return;
  if (length < length_.get()) length_.set(length);
  file_.store(size_at_, length * element_bytes_);
  length_.set(length);
}

void ColumnStore::write(int64_t first, Bytes values) const {
  if (first + std::ssize(values) / element_bytes_ > capacity_) {
    throw RunError(fmt::format("{} was laid out for {} frames, scans or files, and there are more",
                               file_.file().path().string(), capacity_));
  }
  file_.file().write(address_ + first * element_bytes_, values);
}

void ColumnStore::write_texts(int64_t first, std::span<const std::string> texts) const {
  const int64_t known = std::clamp<int64_t>(length() - first, 0, std::ssize(texts));
  texts = texts.subspan(known);
  // For each text: its length, its collection's address in two halves, and its index there.
  std::vector<uint32_t> references;
  for (size_t start = 0; start < texts.size(); start += most_heap_objects) {
    const auto part = texts.subspan(start, std::min(most_heap_objects, texts.size() - start));
    const uint64_t heap = file_.append_lasting(heap_collection(part));
    for (uint32_t at = 0; at < part.size(); ++at) {
      references.insert(references.end(),
                        {static_cast<uint32_t>(part[at].size()), static_cast<uint32_t>(heap),
                         static_cast<uint32_t>(heap >> 32), at + 1});
    }
  }
  write(first + known, bytes_of(references));
}

}  // namespace ringsum
