#include "output/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>
#include <utility>
#include <vector>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

// A read lock on a byte that no other program would choose marks a file as a run's, under any name.
struct flock run_mark(short type) {
  struct flock lock = {};
  lock.l_type = type;
  lock.l_start = off_t{1} << 62;
  lock.l_len = 1;
  return lock;
}

bool is_marked_by_another_run(int descriptor) {
  struct flock ours = run_mark(F_RDLCK);
  struct flock other = run_mark(F_WRLCK);
  return fcntl(descriptor, F_OFD_SETLK, &ours) == 0 &&
         fcntl(descriptor, F_OFD_GETLK, &other) == 0 && other.l_type != F_UNLCK &&
         other.l_start == ours.l_start;
}

}  // namespace

File::File(const fs::path& path) : path_(path), absolute_(fs::absolute(path)) {}

// The name is fixed, so that the next run clears away what a killed one left.
File File::draft(const fs::path& path, const std::optional<Permissions>& like) {
  File file(path);
  fs::path draft = behind_links(path);
  draft.replace_filename(fmt::format(".{}.ringsum-partial", draft.filename().string()));
  const auto create = [&] {
    file.descriptor_ =
        ::open(draft.c_str(), O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, like ? 0600 : 0666);
    return file.descriptor_ >= 0;
  };
  if (!create() && !(errno == EEXIST && unlink(draft.c_str()) == 0 && create())) {
    fail_to("write", path);
  }
  file.draft_ = std::move(draft);
  if (like) like->give_to(file.descriptor_);
  return file;
}

File File::existing(const fs::path& path) {
  File file(path);
  file.descriptor_ = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file.descriptor_ < 0) fail_to("write", path);
  return file;
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      absolute_(std::move(other.absolute_)),
      draft_(std::exchange(other.draft_, {})),
      descriptor_(std::exchange(other.descriptor_, -1)),
      is_locked_(other.is_locked_) {}

File::~File() {
  if (!draft_.empty()) unlink(draft_.c_str());
  if (descriptor_ >= 0) release();
}

uint64_t File::size() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) fail_to("read", path_);
  return status.st_size;
}

void File::keep_writers_off() {
  is_locked_ = true;
  if ((flock(descriptor_, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
      is_marked_by_another_run(descriptor_)) {
    throw InputError(
        fmt::format("cannot write {}: another program has it open for writing", path_.string()));
  }
}

void File::expect_in_place() const {
  if (names_file(location(), descriptor_)) return;
  throw RunError(fmt::format("{} was deleted, moved or replaced during the run", path_.string()));
}

void File::write(uint64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail_to("write", path_);
    offset += written;
    bytes = bytes.subspan(written);
  }
}

void File::write_all(uint64_t offset, std::span<const Bytes> pieces) const {
  std::vector<iovec> list;
  list.reserve(pieces.size());
  for (const Bytes piece : pieces)
    list.push_back({const_cast<std::byte*>(piece.data()), piece.size()});
  for (std::span<iovec> left = list; !left.empty();) {
    ssize_t written =
        pwritev(descriptor_, left.data(), int(std::min<size_t>(left.size(), IOV_MAX)), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail_to("write", path_);
    offset += written;
    for (; !left.empty() && size_t(written) >= left[0].iov_len; left = left.subspan(1)) {
      written -= ssize_t(left[0].iov_len);
    }
    if (left.empty()) return;
    left[0] = {static_cast<std::byte*>(left[0].iov_base) + written, left[0].iov_len - written};
  }
}

void File::read(uint64_t offset, std::span<std::byte> out) const {
  const ssize_t got = pread(descriptor_, out.data(), out.size(), offset);
  if (got < 0) fail_to("read", path_);
  if (std::cmp_less(got, out.size())) {
    throw RunError(fmt::format("cannot read {}: it is cut short", path_.string()));
  }
}

void File::resize(uint64_t bytes) const {
  if (ftruncate(descriptor_, bytes) != 0) fail_to("write", path_);
}

// A hint: any error is kept for sync().
void File::start_write_back() const { sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE); }

void File::sync() const {
  if (fdatasync(descriptor_) != 0 && errno != EINVAL) fail_to("write", path_);
}

void File::publish(bool replace) {
  const fs::path target = behind_links(absolute_);
  const unsigned flags = replace ? 0 : RENAME_NOREPLACE;
  if (renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, target.c_str(), flags) != 0) {
    // NFS takes no flags.
    if (!replace && access(target.c_str(), F_OK) == 0) {
      throw RunError(fmt::format("cannot write {}: it has just been created", path_.string()));
    }
    if (rename(draft_.c_str(), target.c_str()) != 0) fail_to("write", path_);
  }
  draft_.clear();
}

void File::close() {
  if (release() != 0) fail_to("write", path_);
}

int File::release() {
  // A process that was forked meanwhile would keep the locks.
  if (is_locked_) {
    struct flock mark = run_mark(F_UNLCK);
    fcntl(descriptor_, F_OFD_SETLK, &mark);
    flock(descriptor_, LOCK_UN);
  }
  return ::close(std::exchange(descriptor_, -1));
}

void write_whole(const fs::path& path, std::string_view content) {
  File file = File::draft(path, Permissions::of(path));
  file.write(0, bytes_of(content));
  file.sync();
  file.close();
  file.publish(true);
}

}  // namespace ringsum
