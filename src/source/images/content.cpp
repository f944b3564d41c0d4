#include "source/images/content.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <mutex>
#include <optional>
#include <system_error>

#include "common/limits.hpp"
#include "source/images/damage.hpp"

namespace ringsum::images {
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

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
  static const size_t allowance = [] {
    rlimit limit{};
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur / 4 : 0;
  }();
  return open_files > allowance;
}

class PlainFile final : public Content {
 public:
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  PlainFile(const std::filesystem::path& file, const Version* expected)
      : descriptor_(::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) {
      throw FrameError(FrameStatus::missing, "cannot open the file: " + last_system_error());
    }
    struct stat status {};
    if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
      close(descriptor_);
      fail("not a regular file");
    }
    size_ = status.st_size;
    version_ = expected ? *expected : Version{status.st_ino, modified(status), size_};
    ++open_files;
  }
  PlainFile(const PlainFile&) = delete;
  PlainFile& operator=(const PlainFile&) = delete;
  ~PlainFile() override {
    close(descriptor_);
    --open_files;
  }

  Packing packing() const override { return Packing::none; }
  size_t size() const override { return size_; }
  const Version& version() const override { return version_; }
  void take_fingerprint() { version_.fingerprint = fingerprint(); }

  // A writer may append frames, and some network file systems renumber their files. In both cases
  // the bytes that were there are still the same.
  void expect_unchanged() const override {
    struct stat status {};
    if (fstat(descriptor_, &status) != 0) fail("cannot read the file: {}", last_system_error());
    const auto size = static_cast<size_t>(status.st_size);
    const bool same_file = status.st_ino == version_.inode;
    const bool untouched = size == version_.size && modified(status) == version_.modified;
    if (same_file && untouched) return;
    const bool grown = same_file && size > version_.size;
    if ((!grown && !untouched) || fingerprint() != version_.fingerprint) {
      fail("the file was replaced or rewritten during the run");
    }
  }

  size_t read_some(size_t offset, std::span<uint8_t> out) const override {
    size_t done = 0;
    while (done < out.size() && offset + done < size_) {
      const ssize_t count = pread(descriptor_, out.data() + done, out.size() - done, offset + done);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) fail("cannot read the file: {}", last_system_error());
      if (count > 0) done += count;
    }
    return done;
  }

  std::shared_ptr<const FrameBytes> window(size_t offset, size_t size) const override {
    if (descriptors_are_scarce()) return to_frame_bytes(load(offset, size));
    require(offset, size);
    return std::make_shared<Window>(shared_from_this(), offset, size, nullptr);
  }

 private:
  static int64_t modified(const struct stat& status) {
    return status.st_mtim.tv_sec * int64_t{1'000'000'000} + status.st_mtim.tv_nsec;
  }

  size_t fingerprint() const {
    const size_t piece = std::min<size_t>(version_.size, 4096);
    return std::hash<std::string>()(text(0, piece) + text(version_.size - piece, piece));
  }

  int descriptor_;
  Version version_;
  size_t size_ = 0;
};

// Unpacks the whole file, but not before more than its start is asked for.
class PackedFile final : public Content {
 public:
  PackedFile(std::shared_ptr<const Content> file, Packing packing)
      : file_(std::move(file)), version_(file_->version()), packing_(packing) {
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
      if (!whole_ && packing_ == Packing::gzip && stated_size() == offset && is_one_stream()) {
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

  // May say no by chance, which costs only time.
  bool is_one_stream() const {
    const PooledBuffer packed = file_->load(0, file_->size());
    const std::string_view bytes(reinterpret_cast<const char*>(packed.data()), packed.size());
    constexpr std::string_view magic = "\x1f\x8b\x08";
    constexpr uint8_t reserved_flags = 0xe0;
    for (size_t at = bytes.find(magic, 1); at != bytes.npos; at = bytes.find(magic, at + 1)) {
      if (at + 3 < bytes.size() && !(bytes[at + 3] & reserved_flags)) return false;
    }
    return true;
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
  PooledBuffer start_;
};

}  // namespace

std::shared_ptr<const Content> Content::open(const std::filesystem::path& file, bool may_be_packed,
                                             const Version* expected) {
  const auto plain = std::make_shared<PlainFile>(file, expected);
  if (expected) {
    plain->expect_unchanged();
  } else {
    plain->take_fingerprint();
  }
  if (!may_be_packed) return plain;
  const std::string magic = plain->text(0, 3);
  if (magic == "\x1f\x8b\x08") return std::make_shared<PackedFile>(plain, Packing::gzip);
  if (magic == "BZh") return std::make_shared<PackedFile>(plain, Packing::bzip2);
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
