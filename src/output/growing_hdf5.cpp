#include "output/growing_hdf5.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr uint64_t signature = 0x0a1a0a0d46444889;  // "\x89HDF\r\n\x1a\n"
constexpr uint64_t superblock_version_at = 8;
constexpr uint64_t end_of_file_at = 40;

// How far the end runs ahead at least, if that much is to come.
constexpr uint64_t least_lead_bytes = uint64_t{4} << 30;

// The last bytes of a file that has spare space. Nothing but chunks lies past `first_append`.
struct SpareSpace {
  uint64_t mark = 0x326d7573676e6972;  // "ringsum2"
  uint64_t first_append = 0;
};

// Passing it would raise SIGXFSZ.
uint64_t file_size_limit() {
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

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

// Version 1. The dimensions follow, and then their maxima.
struct Dataspace {
  uint8_t version;
  uint8_t rank;
  uint8_t has_maxima;
  uint8_t reserved[5];
};

constexpr uint16_t continuation_message = 16;
constexpr uint16_t version_3_chunked = 0x0203;
constexpr uint64_t index_address_in_layout = 3;

}  // namespace

void reject_foreign_layout() { throw RunError("another program has rewritten it"); }

uint64_t stated_end(Bytes first_page) {
  uint64_t end = 0;
  std::memcpy(&end, &first_page[end_of_file_at], sizeof end);
  return first_page[superblock_version_at] == std::byte{0} ? end : 0;
}

GrowingHdf5::GrowingHdf5(const File& file) : file_(file) {
  end_ = usable_end_ = reserved_ = load<uint64_t>(end_of_file_at);
  if (load<uint64_t>(0) != signature || load<uint8_t>(superblock_version_at) != 0) {
    reject_foreign_layout();
  }
  if (end_ > file.size()) throw RunError("it is truncated");
}

void GrowingHdf5::reclaim(uint64_t used) {
  const auto space = load<SpareSpace>(end_ - sizeof(SpareSpace));
  if (space.mark == SpareSpace().mark)
    reserved_ = std::min(end_, std::max(used, space.first_append));
  trim();
}

void GrowingHdf5::expect(uint64_t bytes) {
  first_append_ = reserved_;
  expected_end_ = reserved_ + bytes + sizeof(SpareSpace);
  raise_end(reserved_);
}

uint64_t GrowingHdf5::append(Bytes bytes, uint64_t alignment) {
  const uint64_t address = append_zeros(bytes.size(), alignment);
  file_.write(address, bytes);
  return address;
}

uint64_t GrowingHdf5::append_lasting(Bytes bytes) {
  const uint64_t address = append(bytes);
  const std::scoped_lock lock(mutex_);
  first_append_ = address + bytes.size();
  if (usable_end_ < end_) store(usable_end_, SpareSpace{.first_append = first_append_});
  return address;
}

uint64_t GrowingHdf5::append_zeros(uint64_t bytes, uint64_t alignment) {
  const std::scoped_lock lock(mutex_);
  const uint64_t address = (reserved_ + alignment - 1) / alignment * alignment;
  const uint64_t needed = address + bytes;
  const bool lead_is_short = end_ < expected_end_ && needed + least_lead_bytes > end_;
  if (needed > usable_end_ || lead_is_short) raise_end(needed);
  reserved_ = needed;
  return address;
}

void GrowingHdf5::raise_end(uint64_t needed) {
  expected_end_ = std::min(expected_end_, file_size_limit());
  const uint64_t ahead = std::min(expected_end_, 2 * (needed + least_lead_bytes));
  if (ahead >= needed + sizeof(SpareSpace)) {
    try {
      return set_end(ahead, true);
    } catch (const RunError&) {
      expected_end_ = 0;  // The file system has no holes, or a lower limit. The data may still fit.
    }
  }
  if (needed > usable_end_) set_end(std::max(needed, end_), false);
}

// libhdf5 refuses a file that is shorter than its superblock says, so the length comes first. It
// reads the two at different instants, so the length covers the next end as well.
void GrowingHdf5::set_end(uint64_t end, bool has_spare_space) {
  file_.resize(has_spare_space ? std::min(expected_end_, 3 * end) : end);
  const uint64_t usable_end = has_spare_space ? end - sizeof(SpareSpace) : end;
  if (usable_end_ < end_) store(usable_end_, SpareSpace{.mark = 0});
  if (has_spare_space) store(usable_end, SpareSpace{.first_append = first_append_});
  store(end_of_file_at, end);
  end_ = end;
  usable_end_ = usable_end;
}

void GrowingHdf5::expect_intact() const {
  if (file_.size() >= end_ && load<uint64_t>(0) == signature &&
      load<uint64_t>(end_of_file_at) == end_) {
    return;
  }
  throw RunError("another program has written to " + file_.path().string() + " during the run");
}

void GrowingHdf5::trim() {
  store(end_of_file_at, reserved_);
  end_ = usable_end_ = reserved_;
  file_.resize(end_);
}

uint64_t GrowingHdf5::index_pointer(uint64_t object_header) const {
  const uint64_t layout = find_message(object_header, Message::layout);
  if (load<uint16_t>(layout) != version_3_chunked) reject_foreign_layout();
  return layout + index_address_in_layout;
}

uint64_t GrowingHdf5::find_message(uint64_t object_header, Message type) const {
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
      if (message.type == static_cast<uint16_t>(type)) return body;
      if (message.type == continuation_message) blocks.push_back(load<HeaderBlock>(body));
      at += sizeof message + message.bytes;
    }
  }
  reject_foreign_layout();
}

DatasetLength::DatasetLength(const GrowingHdf5& file, uint64_t object_header, bool moves_maximum)
    : file_(file) {
  const uint64_t body = file.find_message(object_header, GrowingHdf5::Message::dataspace);
  const auto space = file.load<Dataspace>(body);
  if (space.version != 1) reject_foreign_layout();
  if (space.rank == 0) return;
  length_at_ = body + sizeof space;
  length_ = file.load<int64_t>(length_at_);
  if (moves_maximum && (space.has_maxima & 1) != 0) {
    maximum_at_ = length_at_ + space.rank * sizeof length_;
  }
}

// At no instant is the length above the maximum.
void DatasetLength::set(int64_t length) {
  if (length == length_) return;
  if (length_at_ == 0) reject_foreign_layout();
  if (maximum_at_ != 0 && length > length_) file_.store(maximum_at_, length);
  file_.store(length_at_, length);
  if (maximum_at_ != 0 && length < length_) file_.store(maximum_at_, length);
  length_ = length;
}

}  // namespace ringsum
