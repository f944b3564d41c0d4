#include "source/images/content.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <optional>

#include "common/input_file.hpp"
#include "common/limits.hpp"

namespace ringsum::images {
namespace {

size_t copy_some(std::span<const uint8_t> from, size_t offset, std::span<uint8_t> out) {
  if (offset >= from.size()) return 0;
  const size_t count = std::min(out.size(), from.size() - offset);
  std::copy_n(from.data() + offset, count, out.data());
  return count;
}

class Window final : public FrameBytes {
 public:
  // `data` is the range itself if the content is in memory, or null.
  Window(std::shared_ptr<const Content> content, size_t offset, size_t size, const uint8_t* data)
      : content_(std::move(content)), offset_(offset), size_(size), data_(data) {}

  size_t size() const override { return size_; }
  void read(size_t offset, std::span<uint8_t> out) const override {
    content_->read(offset_ + offset, out);
  }
  const uint8_t* data() const override { return data_; }
  size_t held_bytes() const override { return data_ ? size_ : 0; }

 private:
  std::shared_ptr<const Content> content_;
  size_t offset_, size_;
  const uint8_t* data_;
};

std::atomic<size_t> open_files{0};

// Engines hold hundreds of frames at once, and the rest of the program needs descriptors too.
bool descriptors_are_scarce() {
  static const size_t allowance = most_open_files() / 4;
  return open_files > allowance;
}

class PlainFile final : public Content {
 public:
  PlainFile(const std::filesystem::path& file, const Version* expected) : descriptor_(file) {
    const FileStamp stamp = descriptor_.stamp();
    size_ = stamp.size;
    version_ = expected ? *expected : Version{stamp};
    ++open_files;
  }
  PlainFile(const PlainFile&) = delete;
  PlainFile& operator=(const PlainFile&) = delete;
  ~PlainFile() override { --open_files; }

  Packing packing() const override { return Packing::none; }
  size_t size() const override { return size_; }
  const Version& version() const override { return version_; }
  void take_fingerprint() { version_.fingerprint = fingerprint(); }

  // A writer may append frames, and some network file systems renumber their files. In both cases
  // the bytes that were there are still the same.
  void expect_unchanged() const override {
    const auto [inode, modified, size] = descriptor_.stamp();
    const bool same_file = inode == version_.inode;
    const bool untouched = size == version_.size && modified == version_.modified;
    if (same_file && untouched) return;
    const bool grown = same_file && size > version_.size;
    if ((!grown && !untouched) || fingerprint() != version_.fingerprint) {
      fail("the file was replaced or rewritten during the run");
    }
  }

  size_t read_some(size_t offset, std::span<uint8_t> out) const override {
    if (offset >= size_) return 0;
    return descriptor_.read_some(offset, out.first(std::min(out.size(), size_ - offset)));
  }

  std::shared_ptr<const FrameBytes> window(size_t offset, size_t size) const override {
    if (descriptors_are_scarce()) return to_frame_bytes(load(offset, size));
    require(offset, size);
    return std::make_shared<Window>(shared_from_this(), offset, size, nullptr);
  }

 private:
  size_t fingerprint() const {
    const size_t piece = std::min<size_t>(version_.size, 4096);
    return std::hash<std::string>()(text(0, piece) + text(version_.size - piece, piece));
  }

  Descriptor descriptor_;
  Version version_;
  size_t size_ = 0;
};

// Unpacks the whole file, but not before more than its start is asked for.
class PackedFile final : public Content {
 public:
  PackedFile(std::shared_ptr<const Content> file, Packing packing, bool trusts_size)
      : file_(std::move(file)),
        version_(file_->version()),
        packing_(packing),
        trusts_size_(trusts_size) {
    // bzip2 yields nothing before the end of its first block.
    const size_t needed = packing == Packing::gzip ? start_bytes : size_t{1} << 20;
    const PooledBuffer packed = file_->load(0, std::min(needed, file_->size()));
    start_ = unpack_start(packing, packed.span(), start_bytes);
  }

  Packing packing() const override { return packing_; }
  size_t size() const override { return whole().size(); }
  const Version& version() const override { return version_; }
  void expect_unchanged() const override {}  // it was when its packed bytes were read

  bool ends_at(size_t offset) const override {
    {
      const std::lock_guard lock(mutex_);
      if (trusts_size_ && !whole_ && stated_size() == offset) {
        return true;
      }
    }
    return size() == offset;
  }

  size_t read_some(size_t offset, std::span<uint8_t> out) const override {
    const bool in_start = offset <= start_.size() && out.size() <= start_.size() - offset;
    return copy_some(in_start ? start_.span() : whole().span(), offset, out);
  }

  std::shared_ptr<const FrameBytes> window(size_t offset, size_t size) const override {
    require(offset, size);
    return std::make_shared<Window>(shared_from_this(), offset, size, whole().data() + offset);
  }

 private:
  static constexpr size_t start_bytes = 16384;

  // gzip's trailer holds the size of its last stream.
  size_t stated_size() const {
    uint32_t size = 0;
    if (packing_ == Packing::gzip && file_->size() >= sizeof size) {
      file_->read(file_->size() - sizeof size, {reinterpret_cast<uint8_t*>(&size), sizeof size});
    }
    return size;
  }

  const PooledBuffer& whole() const {
    const std::lock_guard lock(mutex_);
    if (!whole_) {
      if (file_->size() > size_t{limits::unpacked_file_bytes}) {
        fail("the file is past the limit of {} bytes: unpack it first",
             limits::unpacked_file_bytes);
      }
      whole_ = unpack(packing_, file_->load(0, file_->size()).span(), stated_size(),
                      limits::unpacked_file_bytes);
      file_.reset();
    }
    return *whole_;
  }

  mutable std::mutex mutex_;
  mutable std::shared_ptr<const Content> file_;  // until whole_ replaces it
  mutable std::optional<PooledBuffer> whole_;
  Version version_;
  Packing packing_;
  bool trusts_size_;
  PooledBuffer start_;
};

}  // namespace

std::shared_ptr<const Content> Content::open(const std::filesystem::path& file, bool may_be_packed,
                                             const Version* expected, bool trusts_size) {
  const auto plain = std::make_shared<PlainFile>(file, expected);
  if (expected) {
    plain->expect_unchanged();
  } else {
    plain->take_fingerprint();
  }
  if (!may_be_packed) return plain;
  const std::string magic = plain->text(0, 3);
  if (magic == "\x1f\x8b\x08")
    return std::make_shared<PackedFile>(plain, Packing::gzip, trusts_size);
  if (magic == "BZh") return std::make_shared<PackedFile>(plain, Packing::bzip2, false);
  return plain;
}

std::string Content::text(size_t offset, size_t size) const {
  std::string result(size, '\0');
  result.resize(read_some(offset, {reinterpret_cast<uint8_t*>(result.data()), size}));
  return result;
}

void Content::require(size_t offset, size_t size) const {
  const size_t length = this->size();
  if (offset > length || size > length - offset) {
    fail("the file is cut short: {} bytes are expected from byte {}, but it ends at {}", size,
         offset, length);
  }
}

void Content::read(size_t offset, std::span<uint8_t> out) const {
  const size_t count = read_some(offset, out);
  expect_unchanged();
  if (count == out.size()) return;
  require(offset, out.size());
  fail("the file shrank while it was being read");
}

PooledBuffer Content::load(size_t offset, size_t size) const {
  require(offset, size);
  PooledBuffer buffer(size);
  read(offset, buffer.span());
  return buffer;
}

}  // namespace ringsum::images
