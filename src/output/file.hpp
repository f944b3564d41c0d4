// An output file, written by offset, that gets its name only once it can be read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace ringsum {

using Bytes = std::span<const std::byte>;

template <class Container>
Bytes bytes_of(const Container& values) {
  return std::as_bytes(std::span(values));
}

// Failures throw RunError, naming the file. A file that another run is writing throws InputError.
class File {
 public:
  // An empty file under a hidden name beside `path`. It is removed unless it is published.
  static File draft(const std::filesystem::path& path);
  static File existing(const std::filesystem::path& path);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  const std::filesystem::path& path() const { return path_; }
  // Where the bytes are at present.
  const std::filesystem::path& location() const { return draft_.empty() ? path_ : draft_; }
  uint64_t size() const;

  // Both are thread-safe.
  void write(uint64_t offset, Bytes bytes) const;
  void read(uint64_t offset, std::span<std::byte> out) const;

  // Gives a draft its name, in one step.
  void publish(bool replace);
  // Network file systems may report a full disk only here.
  void close();

 private:
  File(std::filesystem::path path, std::filesystem::path draft);
  [[noreturn]] void fail(const char* action) const;

  std::filesystem::path path_;
  std::filesystem::path draft_;
  int descriptor_ = -1;
};

}  // namespace ringsum
