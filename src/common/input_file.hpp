// A file that is only read, through a process-wide pool of descriptors, so that any number of them
// can be in use under a small limit on open files.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>

namespace ringsum {

// Every method is thread-safe and throws FrameError.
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
  // Returns once the bytes are in the cache, as far as the file goes.
  void fetch(uint64_t offset, uint64_t size) const;
  // Offsets mean nothing in another file of the same name. The first call records the file.
  void expect_same_file() const;
  // Notes the bytes at `offset`, which must be some that a writer who only appends leaves alone.
  void set_landmark(uint64_t offset, uint64_t size);
  // Vouches for what has been read so far: the file has not shrunk, and its landmark stands.
  void expect_not_rewritten() const;

 private:
  struct Descriptor;
  struct Pool;
  struct Identity {
    ino_t inode;
    int64_t modified;
    int64_t size;
  };
  struct Landmark {
    uint64_t offset = 0, size = 0;
    size_t hash = 0;
  };

  std::shared_ptr<Descriptor> descriptor() const;
  static Identity identity_of(const struct stat& status);
  void expect_same(const struct stat& status) const;
  size_t hash_of(const Landmark& landmark) const;

  std::filesystem::path path_;
  Landmark landmark_;
  // These are guarded by the pool's mutex.
  mutable std::shared_ptr<Descriptor> descriptor_;
  mutable std::optional<Identity> identity_;
  mutable std::optional<Identity> vouched_for_;
};

}  // namespace ringsum
