// The bytes of a file, seen through gzip or bzip2 if it is packed. Thread-safe; throws FrameError.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "codec/pooled_buffer.hpp"
#include "source/images/unpack.hpp"

namespace ringsum::images {

class Content : public std::enable_shared_from_this<Content> {
 public:
  static std::shared_ptr<const Content> open(const std::filesystem::path& file);
  virtual ~Content() = default;

  virtual Packing packing() const = 0;
  virtual size_t size() const = 0;
  // size() == offset, if possible without unpacking.
  virtual bool ends_at(size_t offset) const { return size() == offset; }
  // Returns the number of bytes read, which falls short only at the end.
  virtual size_t read_some(size_t offset, std::span<uint8_t> out) const = 0;
  // A range that is read only when needed, where that is possible.
  virtual std::shared_ptr<const FrameBytes> window(size_t offset, size_t size) const = 0;

  // Up to `size` bytes.
  std::string text(size_t offset, size_t size) const;
  // These refuse a range that passes the end.
  void require(size_t offset, size_t size) const;
  void read(size_t offset, std::span<uint8_t> out) const;
  PooledBuffer load(size_t offset, size_t size) const;
};

}  // namespace ringsum::images
