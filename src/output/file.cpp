#include "output/file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "common/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

// A record lock, unlike the flock that libhdf5 takes, lets viewers read a local file as it grows.
// File systems without locks give no protection, and no error either.
bool held_by_another_run(int descriptor) {
  struct flock lock = {};
  lock.l_type = F_WRLCK;
  return fcntl(descriptor, F_OFD_SETLK, &lock) != 0 && (errno == EAGAIN || errno == EACCES);
}

// So that an output which is a symbolic link stays one.
fs::path behind_link(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::is_symlink(path, error) ? fs::canonical(path, error) : path;
  return error ? path : target;
}

}  // namespace

File::File(fs::path path, fs::path draft) : path_(std::move(path)), draft_(std::move(draft)) {
  const int flags = O_RDWR | O_CLOEXEC | (draft_.empty() ? 0 : O_CREAT | O_NOFOLLOW);
  descriptor_ = ::open(location().c_str(), flags, 0666);
  if (descriptor_ < 0) fail("write");
  if (held_by_another_run(descriptor_)) {
    ::close(descriptor_);
    throw InputError(fmt::format("cannot write {}: another program is at it", path_.string()));
  }
}

// The name is fixed, so that the next run takes over what a killed one left.
File File::draft(const fs::path& path) {
  const fs::path target = behind_link(path);
  File file(target, target.parent_path() / fmt::format(".{}.partial", target.filename().string()));
  if (ftruncate(file.descriptor_, 0) != 0) file.fail("write");
  return file;
}

File File::existing(const fs::path& path) { return {path, {}}; }

File::File(File&& other) noexcept
    : path_(std::move(other.path_)),
      draft_(std::exchange(other.draft_, {})),
      descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (!draft_.empty()) unlink(draft_.c_str());
  if (descriptor_ >= 0) ::close(descriptor_);
}

uint64_t File::size() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) fail("read");
  return status.st_size;
}

void File::write(uint64_t offset, Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail("write");
    offset += written;
    bytes = bytes.subspan(written);
  }
}

void File::read(uint64_t offset, std::span<std::byte> out) const {
  const ssize_t got = pread(descriptor_, out.data(), out.size(), offset);
  if (got < 0) fail("read");
  if (std::cmp_less(got, out.size())) {
    throw RunError(fmt::format("cannot read {}: it is cut short", path_.string()));
  }
}

void File::publish(bool replace) {
  if (!replace && access(path_.c_str(), F_OK) == 0) {
    throw InputError(fmt::format("cannot write {}: it has just been created", path_.string()));
  }
  if (rename(draft_.c_str(), path_.c_str()) != 0) fail("write");
  draft_.clear();
}

void File::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0) fail("write");
}

void File::fail(const char* action) const {
  const std::string cause = std::generic_category().message(errno);
  throw RunError(fmt::format("cannot {} {}: {}", action, path_.string(), cause));
}

}  // namespace ringsum
