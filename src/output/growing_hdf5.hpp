// Appending to a finished HDF5 file without libhdf5, whose writes do not survive a kill.
//
// The file is in HDF5's earliest format, which has no checksums, so that each change to its
// structure is one small write that leaves it valid. "HDF5 File Format Specification" has the
// layouts: superblock version 0, object header version 1, data layout message version 3.
#pragma once

#include <bit>
#include <cstdint>
#include <mutex>

#include "output/file.hpp"

namespace ringsum {

static_assert(std::endian::native == std::endian::little);

// The kernel cuts a killed process's write short only between pages.
constexpr uint64_t page_bytes = 4096;

// Throws RunError, also for a file that is not laid out as above.
class GrowingHdf5 {
 public:
  explicit GrowingHdf5(const File& file);

  const File& file() const { return file_; }

  // As the superblock has it.
  uint64_t end() const { return end_; }

  // Takes back the space that a killed run left unused, given where the last chunk ends.
  void reclaim(uint64_t used);
  // That about so many more bytes will be appended. libhdf5 reads the end address once, on opening,
  // and fails on a chunk beyond it. So the end runs far ahead of the data, over a hole in the file.
  void expect(uint64_t bytes);

  // Both return an address, which libhdf5 takes to be in the file. They are thread-safe.
  uint64_t append(Bytes bytes, uint64_t alignment = 1);
  uint64_t append_zeros(uint64_t bytes, uint64_t alignment = 1);

  // For what is no chunk, and which reclaim() must leave.
  uint64_t append_lasting(Bytes bytes);

  // That no other program has changed the file's length or its end address.
  void expect_intact() const;
  // Ends the file where its data end.
  void trim();

  enum class Message : uint16_t { dataspace = 1, layout = 8 };
  // The address of its body.
  uint64_t find_message(uint64_t object_header, Message type) const;
  // Where a chunked dataset's object header holds the address of its chunk index.
  uint64_t index_pointer(uint64_t object_header) const;

  template <class T>
  T load(uint64_t offset) const {
    T value{};
    file_.read(offset, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  template <class T>
  void store(uint64_t offset, const T& value) const {
    file_.write(offset, std::as_bytes(std::span(&value, 1)));
  }

 private:
  void raise_end(uint64_t needed);
  void set_end(uint64_t end, bool has_spare_space);

  const File& file_;
  std::mutex mutex_;
  uint64_t end_ = 0;
  uint64_t usable_end_ = 0;    // short of end_ by the mark of spare space, if there is one
  uint64_t reserved_ = 0;      // the end of the appends under way
  uint64_t first_append_ = 0;  // since expect()
  uint64_t expected_end_ = 0;
};

// A dataset's first dimension. Throws as GrowingHdf5 does.
class DatasetLength {
 public:
  // libhdf5 copies a contiguous dataset only if its maximum follows its length.
  DatasetLength(const GrowingHdf5& file, uint64_t object_header, bool moves_maximum);

  int64_t get() const { return length_; }
  void set(int64_t length);

 private:
  const GrowingHdf5& file_;
  uint64_t length_at_ = 0;   // 0 for a scalar
  uint64_t maximum_at_ = 0;  // 0 if it stays
  int64_t length_ = 1;
};

// The length that a file's first page states; 0 for a superblock of another version.
uint64_t stated_end(Bytes first_page);

// Throws RunError.
[[noreturn]] void reject_foreign_layout();

}  // namespace ringsum
