#include "output/growing_hdf5.hpp"

#include <vector>

#include "common/error.hpp"

namespace ringsum {
namespace {

constexpr uint64_t signature = 0x0a1a0a0d46444889;  // "\x89HDF\r\n\x1a\n"
constexpr uint64_t superblock_version_at = 8;
constexpr uint64_t end_of_file_at = 40;

struct ObjectHeader {
  uint8_t version;
  uint8_t reserved;
  uint16_t messages;
  uint32_t links;
  uint32_t first_block_bytes;
  uint32_t padding;
};

struct MessageHeader {
  uint16_t type;
  uint16_t bytes;
  uint32_t flags;
};

// Also the body of a continuation message.
struct HeaderBlock {
  uint64_t address;
  uint64_t bytes;
};

constexpr uint16_t layout_message = 8;
constexpr uint16_t continuation_message = 16;
constexpr uint16_t version_3_chunked = 0x0203;
constexpr uint64_t index_address_in_layout = 3;

}  // namespace

void reject_foreign_layout() { throw RunError("another program has rewritten it"); }

GrowingHdf5::GrowingHdf5(const File& file) : file_(file) {
  end_ = reserved_ = load<uint64_t>(end_of_file_at);
  if (load<uint64_t>(0) != signature || load<uint8_t>(superblock_version_at) != 0) {
    reject_foreign_layout();
  }
  if (end_ > file.size()) throw RunError("it is truncated");
}

uint64_t GrowingHdf5::append(Bytes bytes, uint64_t alignment) {
  std::unique_lock lock(mutex_);
  const uint64_t address = (reserved_ + alignment - 1) / alignment * alignment;
  const uint64_t end = reserved_ = address + bytes.size();
  lock.unlock();
  file_.write(address, bytes);
  // Only now, since libhdf5 refuses a file that is shorter than its superblock says.
  lock.lock();
  if (end > end_) {
    store(end_of_file_at, end);
    end_ = end;
  }
  return address;
}

uint64_t GrowingHdf5::index_pointer(uint64_t object_header) const {
  const auto header = load<ObjectHeader>(object_header);
  if (header.version != 1) reject_foreign_layout();
  std::vector<HeaderBlock> blocks = {{object_header + sizeof header, header.first_block_bytes}};
  int messages_left = header.messages;
  while (!blocks.empty()) {
    const HeaderBlock block = blocks.back();
    blocks.pop_back();
    for (uint64_t at = 0; at < block.bytes && messages_left > 0; --messages_left) {
      const auto message = load<MessageHeader>(block.address + at);
      const uint64_t body = block.address + at + sizeof message;
      if (message.type == layout_message && load<uint16_t>(body) == version_3_chunked) {
        return body + index_address_in_layout;
      }
      if (message.type == continuation_message) blocks.push_back(load<HeaderBlock>(body));
      at += sizeof message + message.bytes;
    }
  }
  reject_foreign_layout();
}

}  // namespace ringsum
