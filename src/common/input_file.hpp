// Files that are only read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "ringsum/error.hpp"

namespace ringsum {

// Why frames cannot be had.
struct Fault {
  FrameStatus status = FrameStatus::missing;
  std::string cause;                 // empty if they can
  bool needs_newer_libhdf5 = false;  // the file may be sound

  bool any() const { return !cause.empty(); }
  [[noreturn]] void raise() const { throw FrameError(status, cause); }
};

// Tells a file from another of the same name, and from itself after it was written to.
struct FileStamp {
  uint64_t inode = 0;
  int64_t modified = 0;  // nanoseconds since 1970
  uint64_t size = 0;
};

// Nothing if the file is out of reach.
std::optional<FileStamp> stamp_of(const std::filesystem::path& file);

// The process's limit, of which each user of many files takes a share.
uint64_t most_open_files();

// A regular file, open for reading. Every method is thread-safe and throws FrameError.
class Descriptor {
 public:
  explicit Descriptor(const std::filesystem::path& path);
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  FileStamp stamp() const;
  // Returns the number of bytes read, which falls short only at the end of the file.
  size_t read_some(uint64_t offset, std::span<uint8_t> out) const;
  // Whether it is on one of the usual file systems that lie within the machine.
  bool is_local() const;
  // Reads one byte, and tells whether that had to wait for storage.
  bool waits_for(uint64_t offset) const;
  // Asks for the bytes to be read into the page cache; with `may_widen`, a few MB more. This and
  // the next ignore what lies past the end, and return whether they saw storage at work.
  bool request(uint64_t offset, uint64_t size, bool may_widen = false) const;
  // Returns once they are there.
  bool fetch(uint64_t offset, uint64_t size) const;
  // For munmap(); null if it fails. Only FileMapping makes it safe to touch.
  uint8_t* map(uint64_t offset, size_t size) const;

 private:
  int number_;
};

// A file whose Descriptor comes from a process-wide pool, so that any number of them can be in use
// under a small limit on open files. Every method is thread-safe and throws FrameError.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path) : path_(std::move(path)) {}
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const;
  // Fills all of `out`.
  void read(uint64_t offset, std::span<uint8_t> out) const;
  std::shared_ptr<const Descriptor> descriptor() const;
  // Offsets mean nothing in another file of the same name. The first call records the file.
  void expect_same_file() const;
  // Notes the bytes at `offset`, which must be some that a writer who only appends leaves alone.
  void set_landmark(uint64_t offset, uint64_t size);
  // Vouches for what has been read so far: the file has not shrunk, it reaches `end`, and its
  // landmark stands.
  void expect_not_rewritten(uint64_t end = 0) const;

 private:
  struct Pool;
  struct Landmark {
    uint64_t offset = 0, size = 0;
    size_t hash = 0;
  };

  void expect_same(const FileStamp& found) const;
  size_t hash_of(const Landmark& landmark) const;

  std::filesystem::path path_;
  Landmark landmark_;
  // These are guarded by the pool's mutex.
  mutable std::shared_ptr<Descriptor> descriptor_;
  mutable std::optional<FileStamp> identity_;
  mutable std::optional<FileStamp> vouched_for_;
};

}  // namespace ringsum
