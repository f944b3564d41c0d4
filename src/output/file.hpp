// An output file, written by offset, that gets its name only once it can be read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "output/destination.hpp"

namespace ringsum {

using Bytes = std::span<const std::byte>;

template <class Container>
Bytes bytes_of(const Container& values) {
  return std::as_bytes(std::span(values));
}

// Failures throw RunError, naming the file.
class File {
 public:
  // An empty file under a hidden name, beside the one that `path` leads to. It is removed unless it
  // is published. The caller holds the output's lock.
  static File draft(const std::filesystem::path& path, const std::optional<Permissions>& like);
  static File existing(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  // Where the bytes are at present.
  const std::filesystem::path& location() const { return draft_.empty() ? absolute_ : draft_; }
  uint64_t size() const;

  // Takes the lock of libhdf5's readers. Throws InputError if a program has the file open to write.
  void keep_writers_off();
  // That it has been neither deleted nor replaced.
  void expect_in_place() const;

  // These are thread-safe.
  void write(uint64_t offset, Bytes bytes) const;
  // End to end, with as few system calls as can be.
  void write_all(uint64_t offset, std::span<const Bytes> pieces) const;
  void read(uint64_t offset, std::span<std::byte> out) const;
  void resize(uint64_t bytes) const;
  void start_write_back() const;
  // Waits until the storage has the content. After a failure, a later success means nothing.
  void sync() const;

  // Gives a draft its name, in one step.
  void publish(bool replace);
  // Network file systems may report a full disk only here.
  void close();

 private:
  explicit File(const std::filesystem::path& path);
  int release();

  std::filesystem::path path_;
  std::filesystem::path absolute_;  // the working folder may change
  std::filesystem::path draft_;
  int descriptor_ = -1;
  bool is_locked_ = false;
};

// Replaces the file in one step, keeping its permissions. The content is stored first, and the
// name by sync_folder_of. The caller holds the output's lock.
void write_whole(const std::filesystem::path& path, std::string_view content);

}  // namespace ringsum
