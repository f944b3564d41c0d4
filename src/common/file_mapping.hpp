// Part of a file, mapped for reading.
//
// Touching a page that the file has lost, or that its storage cannot give, raises SIGBUS. The
// handler here puts zeros in its place and notes it. A library cannot keep a handler in somebody
// else's process, so nothing is mapped unless the program allows it.
#pragma once

#include <cstdint>
#include <memory>

#include "common/input_file.hpp"

namespace ringsum {

// Once, after any other handler of SIGBUS is set. That one still gets the faults that lie
// elsewhere.
void allow_file_mappings();

class FileMapping {
 public:
  // A mapping that holds those bytes, with their pages in place. Null if that is not allowed,
  // would not pay or fails, if the file lacks any of them, or if too much is mapped already. Throws
  // FrameError.
  static std::shared_ptr<const FileMapping> of(const std::shared_ptr<const InputFile>& file,
                                               uint64_t offset, size_t size);

  FileMapping(std::shared_ptr<const InputFile> file, uint64_t offset, uint64_t end);
  FileMapping(const FileMapping&) = delete;
  FileMapping& operator=(const FileMapping&) = delete;
  ~FileMapping();

  // Offsets count from the start of the file.
  const uint8_t* at(uint64_t offset) const { return start_ + (offset - offset_); }
  // Whether zeros may have stood in for some of those bytes.
  bool has_lost(uint64_t offset, size_t size) const;

  struct Record;

 private:
  std::shared_ptr<const InputFile> file_;
  uint64_t offset_;
  uint64_t end_;  // the file reached this far when it was mapped
  size_t size_;   // in whole huge pages
  uint8_t* start_ = nullptr;
  Record* record_ = nullptr;  // null unless it is mapped
};

}  // namespace ringsum
