#include "output/destination.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <thread>
#include <utility>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

constexpr int most_links = 40;  // as in Linux
constexpr std::chrono::milliseconds lock_pause(10);
constexpr int most_lock_pauses = 1000;
constexpr const char* access_list_name = "system.posix_acl_access";

int open_lock_file(const fs::path& path) {
  constexpr int flags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  const int descriptor = open(path.c_str(), flags | O_RDWR | O_CREAT, 0666);
  // Another user's run may have made it.
  return descriptor < 0 && errno == EACCES ? open(path.c_str(), flags | O_RDONLY) : descriptor;
}

bool is_kept_from(int descriptor, int lock) {
  while (flock(descriptor, lock) != 0) {
    if (errno != EINTR) return errno == EWOULDBLOCK;
  }
  return false;
}

}  // namespace

fs::path behind_links(const fs::path& path) {
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  for (int links = 0; links < most_links; ++links) {
    const fs::path next = fs::read_symlink(target, error);
    if (error) break;
    target = target.parent_path() / next;
  }
  return target;
}

bool names_file(const fs::path& path, int descriptor) {
  struct stat named = {};
  struct stat held = {};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &held) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

void fail_to(const char* action, const fs::path& path) {
  const std::string cause = std::generic_category().message(errno);
  throw RunError(fmt::format("cannot {} {}: {}", action, path.string(), cause));
}

void refuse_to_replace(const fs::path& path, const std::string& reason) {
  throw InputError(fmt::format("will not replace {}: {}; choose another name, or delete it first",
                               path.string(), reason));
}

void refuse_as_busy(const fs::path& path) {
  throw InputError(fmt::format("cannot write {}: another program is at it", path.string()));
}

std::optional<Permissions> Permissions::of(const fs::path& path) {
  Permissions permissions;
  if (stat(path.c_str(), &permissions.status_) != 0) return std::nullopt;
  std::string& list = permissions.access_list_;
  list.resize(std::max<ssize_t>(0, getxattr(path.c_str(), access_list_name, nullptr, 0)));
  if (!list.empty()) getxattr(path.c_str(), access_list_name, list.data(), list.size());
  return permissions;
}

void Permissions::give_to(int descriptor) const {
  bool is_alike = fchown(descriptor, status_.st_uid, status_.st_gid) == 0 ||
                  fchown(descriptor, -1, status_.st_gid) == 0;
  fremovexattr(descriptor, access_list_name);  // the folder's default
  if (is_alike && !access_list_.empty()) {
    is_alike =
        fsetxattr(descriptor, access_list_name, access_list_.data(), access_list_.size(), 0) == 0;
  }
  // Another group gets only what everybody has.
  const mode_t mode = status_.st_mode & 0777;
  fchmod(descriptor, is_alike ? mode : mode & (0707 | mode << 3));
}

OutputLock::OutputLock(const fs::path& output, IfHeld if_held) : output_(output) {
  path_ = behind_links(output);
  path_.replace_filename(fmt::format(".{}.lock", path_.filename().string()));
  for (int pauses = 0;;) {
    descriptor_ = open_lock_file(path_);
    if (descriptor_ < 0) fail_to("write", path_);
    was_held_ = is_kept_from(descriptor_, LOCK_EX | (if_held == IfHeld::wait ? 0 : LOCK_NB));
    const bool is_held =
        if_held == IfHeld::share ? is_kept_from(descriptor_, LOCK_SH | LOCK_NB) : was_held_;
    // The last holder may have removed it meanwhile.
    if (!is_held && names_file(path_, descriptor_)) return;
    close(descriptor_);
    if (!is_held) continue;
    if (if_held != IfHeld::wait_briefly || ++pauses > most_lock_pauses) refuse_as_busy(output);
    std::this_thread::sleep_for(lock_pause);
  }
}

OutputLock::OutputLock(OutputLock&& other) noexcept
    : output_(std::move(other.output_)),
      path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      was_held_(other.was_held_) {}

OutputLock::~OutputLock() {
  if (descriptor_ < 0) return;
  const bool is_last = !is_kept_from(descriptor_, LOCK_EX | LOCK_NB);
  if (is_last && names_file(path_, descriptor_) && lseek(descriptor_, 0, SEEK_END) == 0) {
    unlink(path_.c_str());
  }
  flock(descriptor_, LOCK_UN);  // a forked process shares the descriptor
  close(descriptor_);
}

void OutputLock::sync_file_system() const {
  if (syncfs(descriptor_) != 0) fail_to("write", output_);
}

void sync_folder_of(const fs::path& path) {
  const int folder = open(behind_links(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0 && errno == EACCES) return;  // a folder that may only be written to
  if (folder < 0) fail_to("write", path);
  const int error = fsync(folder) == 0 ? 0 : errno;
  close(folder);
  errno = error;
  // EINVAL comes from a file system that has no such thing to do.
  if (error != 0 && error != EINVAL) fail_to("write", path);
}

}  // namespace ringsum
