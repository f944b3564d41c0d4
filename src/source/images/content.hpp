// The bytes of a file, seen through gzip or bzip2 if it is packed. Thread-safe; throws FrameError.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "codec/pooled_buffer.hpp"
#include "common/input_file.hpp"
#include "source/images/unpack.hpp"

namespace ringsum::images {

// How the image decoders give up.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> cause, Args&&... args) {
  throw FrameError(FrameStatus::damaged, fmt::format(cause, std::forward<Args>(args)...));
}

struct Version : FileStamp {
  size_t fingerprint = 0;  // of the first and last bytes
};

class Content : public std::enable_shared_from_this<Content> {
 public:
  // With `expected`, the file must be that one still, though it may have grown. `trusts_size` is
  // for ends_at(): a gzip file states the size of its last stream, and nearly always has only one.
  static std::shared_ptr<const Content> open(const std::filesystem::path& file,
                                             bool may_be_packed = true,
                                             const Version* expected = nullptr,
                                             bool trusts_size = false);
  virtual ~Content() = default;

  virtual Packing packing() const = 0;
  virtual const Version& version() const = 0;
  // Fails if what was read so far may be of a later version.
  virtual void expect_unchanged() const = 0;
  virtual size_t size() const = 0;
  // size() == offset, if possible without unpacking.
  virtual bool ends_at(size_t offset) const { return size() == offset; }
  // Returns the number of bytes read, which falls short only at the end.
  virtual size_t read_some(size_t offset, std::span<uint8_t> out) const = 0;
  // A range that is read only when needed, where that is possible.
  virtual std::shared_ptr<const FrameBytes> window(size_t offset, size_t size) const = 0;

  // Up to `size` bytes.
  std::string text(size_t offset, size_t size) const;
  // These refuse a range that passes the end, and a file that has changed.
  void require(size_t offset, size_t size) const;
  void read(size_t offset, std::span<uint8_t> out) const;
  PooledBuffer load(size_t offset, size_t size) const;
};

// A number in a binary header, which must be long enough.
template <class T>
T number_at(std::string_view header, size_t offset, bool big_endian = false) {
  std::array<char, sizeof(T)> bytes{};
  header.copy(bytes.data(), sizeof(T), offset);
  if (big_endian) std::reverse(bytes.begin(), bytes.end());
  return std::bit_cast<T>(bytes);
}

}  // namespace ringsum::images
