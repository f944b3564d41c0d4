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

  // Returns the address of the bytes, which libhdf5 then takes to be in the file. Thread-safe.
  uint64_t append(Bytes bytes, uint64_t alignment = 1);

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
  const File& file_;
  std::mutex mutex_;
  uint64_t end_ = 0;       // as the superblock has it
  uint64_t reserved_ = 0;  // the end of the appends under way
};

// Throws RunError.
[[noreturn]] void reject_foreign_layout();

}  // namespace ringsum
