#include "common/input_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <mutex>
#include <system_error>
#include <utility>
#include <vector>

#include "common/fork_locks.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

[[noreturn]] void throw_system_error(FrameStatus status, const char* what) {
  const int code = errno;
  throw FrameError(status, std::string(what) + ": " + std::generic_category().message(code));
}

[[noreturn]] void throw_truncated() {
  throw FrameError(FrameStatus::damaged, "the file is truncated");
}

int open_to_read(const char* path) {
  const int number = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // a pipe must not hang us
  if (number >= 0 || errno != EWOULDBLOCK) return number;
  // A file server holds a lease. The kernel has asked for it back, and ends it if that takes long.
  for (;;) {
    const int waited = open(path, O_RDONLY | O_CLOEXEC);
    if (waited >= 0 || errno != EINTR) return waited;
  }
}

FileStamp stamp_in(const struct stat& status) {
  return {status.st_ino, status.st_mtim.tv_sec * int64_t{1'000'000'000} + status.st_mtim.tv_nsec,
          static_cast<uint64_t>(status.st_size)};
}

rusage thread_usage() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage;
}

// A read from memory never sleeps. Unlike mincore and RWF_NOWAIT, this tells on any file system;
// unlike a clock, also on a busy machine.
long times_slept() { return thread_usage().ru_nvcsw; }

}  // namespace

std::optional<FileStamp> stamp_of(const std::filesystem::path& file) {
  struct stat status {};
  return stat(file.c_str(), &status) == 0 ? std::optional(stamp_in(status)) : std::nullopt;
}

uint64_t most_open_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

Descriptor::Descriptor(const std::filesystem::path& path) : number_(open_to_read(path.c_str())) {
  if (number_ < 0) throw_system_error(FrameStatus::missing, "the file cannot be opened");
}

Descriptor::~Descriptor() { close(number_); }

FileStamp Descriptor::stamp() const {
  struct stat status {};
  if (fstat(number_, &status) != 0) {
    throw_system_error(FrameStatus::damaged, "the file cannot be read");
  }
  if (!S_ISREG(status.st_mode)) throw FrameError(FrameStatus::damaged, "not a regular file");
  return stamp_in(status);
}

size_t Descriptor::read_some(uint64_t offset, std::span<uint8_t> out) const {
  size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = pread(number_, &out[done], out.size() - done, off_t(offset + done));
    if (count == 0) break;
    if (count > 0) done += count;
    if (count < 0 && errno != EINTR) {
      throw_system_error(FrameStatus::damaged, "the file cannot be read");
    }
  }
  return done;
}

bool Descriptor::is_local() const {
  // A file server would be asked each time.
  thread_local std::optional<dev_t> last_device;
  thread_local bool was_local = false;
  struct stat status {};
  if (fstat(number_, &status) != 0) return false;
  if (std::exchange(last_device, status.st_dev) == status.st_dev) return was_local;
  constexpr uint32_t local[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                OVERLAYFS_SUPER_MAGIC};
  struct statfs system {};
  was_local =
      fstatfs(number_, &system) == 0 && std::ranges::count(local, uint32_t(system.f_type)) > 0;
  return was_local;
}

bool Descriptor::waits_for(uint64_t offset) const {
  uint8_t byte = 0;
  const long before = times_slept();
  read_some(offset, {&byte, 1});
  return times_slept() != before;
}

uint8_t* Descriptor::map(uint64_t offset, size_t size) const {
  void* const start = mmap(nullptr, size, PROT_READ, MAP_SHARED, number_, off_t(offset));
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return start == MAP_FAILED ? nullptr : static_cast<uint8_t*>(start);
}

bool Descriptor::request(uint64_t offset, uint64_t size, bool may_widen) const {
  // A damaged index can name any address, and near 2^64 the steps below would wrap around.
  if (offset > uint64_t{1} << 62) return false;
  const long blocks_before = thread_usage().ru_inblock;
  const uint64_t end = offset + size;
  // A fault in a mapping that asks for huge pages reads two of them, if the file system has large
  // folios. That takes far less CPU time than small pages, and later reads are cheaper too.
  constexpr uint64_t block = 4 << 20;
  const bool widens = may_widen && size >= block / 2;
  const uint64_t first = (widens ? offset : offset + block - 1) / block * block;
  const uint64_t last = (widens ? end + block - 1 : end) / block * block;
  if (uint8_t* const start = first < last ? map(first, last - first) : nullptr) {
    madvise(start, last - first, MADV_HUGEPAGE);
    // Not at the block's start, which a header may have brought in. This raises no SIGBUS.
    constexpr int populate_read = 22;  // MADV_POPULATE_READ, which older headers lack
    for (uint64_t at = block / 4; at < last - first; at += block) {
      madvise(start + at, 1, populate_read);
    }
    munmap(start, last - first);
  }
  // One call reads no more than the device's read-ahead or largest request, which can be 128 kB.
  // Pages that are on their way already are passed over.
  for (const uint64_t step : {1 << 20, 128 << 10}) {
    for (uint64_t at = offset; at < end; at += step) {
      posix_fadvise(number_, off_t(at), off_t(std::min(step, end - at)), POSIX_FADV_WILLNEED);
    }
  }
  return thread_usage().ru_inblock != blocks_before;
}

// Sending bytes to /dev/null reads them without copying them. A request is a mere hint, which a
// file system with a read-ahead of its own is free to ignore.
bool Descriptor::fetch(uint64_t offset, uint64_t size) const {
  const long before = times_slept();
  static const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
  const auto end = static_cast<off_t>(offset + size);
  auto at = static_cast<off_t>(offset);
  ssize_t count = 1;
  while (at < end && count > 0) count = sendfile(nowhere, number_, &at, end - at);
  if (count >= 0) return times_slept() != before;
  // Not every file system can send.
  std::vector<uint8_t> scratch(std::min<uint64_t>(size, 1 << 20));
  for (count = 1; at < end && count > 0; at += count) {
    count = pread(number_, scratch.data(), std::min<size_t>(scratch.size(), end - at), at);
  }
  return times_slept() != before;
}

// A descriptor that leaves the pool stays open until the reads that are using it end.
struct InputFile::Pool {
  Pool() { hold_across_fork(mutex); }

  static Pool& get() {
    static auto* const pool = new Pool;  // never destroyed, as libhdf5 closes files during exit
    return *pool;
  }

  const size_t capacity = std::clamp<uint64_t>(most_open_files() / 4, 2, 128);
  std::mutex mutex;
  std::deque<const InputFile*> open_files;  // oldest first
};

InputFile::~InputFile() {
  Pool& pool = Pool::get();
  const std::scoped_lock lock(pool.mutex);
  if (descriptor_) std::erase(pool.open_files, this);
}

std::shared_ptr<const Descriptor> InputFile::descriptor() const {
  Pool& pool = Pool::get();
  if (const std::scoped_lock lock(pool.mutex); descriptor_) return descriptor_;

  // Opening and closing can be slow, so both happen outside the lock.
  const auto opened = std::make_shared<Descriptor>(path_);
  expect_same(opened->stamp());
  std::shared_ptr<Descriptor> evicted;
  const std::scoped_lock lock(pool.mutex);
  if (descriptor_) return descriptor_;
  if (pool.open_files.size() >= pool.capacity) {
    evicted = std::move(pool.open_files.front()->descriptor_);
    pool.open_files.pop_front();
  }
  pool.open_files.push_back(this);
  return descriptor_ = opened;
}

void InputFile::expect_same(const FileStamp& found) const {
  const std::scoped_lock lock(Pool::get().mutex);
  if (!identity_) identity_ = vouched_for_ = found;
  // Either may change alone: writers append, and some network file systems renumber their files.
  if (identity_->inode != found.inode && identity_->modified != found.modified) {
    throw FrameError(FrameStatus::damaged, "the file was replaced during the run");
  }
}

void InputFile::expect_same_file() const {
  const std::optional<FileStamp> found = stamp_of(path_);
  if (!found) throw_system_error(FrameStatus::missing, "the file cannot be opened");
  expect_same(found.value_or(FileStamp{}));
}

size_t InputFile::hash_of(const Landmark& landmark) const {
  std::string bytes(landmark.size, '\0');
  read(landmark.offset, {reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()});
  return std::hash<std::string>()(bytes);
}

void InputFile::set_landmark(uint64_t offset, uint64_t size) {
  constexpr uint64_t enough = 4096;
  const uint64_t end = this->size();
  landmark_ = {offset, offset < end ? std::min({size, enough, end - offset}) : 0};
  landmark_.hash = hash_of(landmark_);
}

void InputFile::expect_not_rewritten(uint64_t end) const {
  const FileStamp found = descriptor()->stamp();
  if (found.size < end) throw_truncated();
  std::unique_lock lock(Pool::get().mutex);
  const FileStamp before = vouched_for_.value_or(found);
  lock.unlock();
  if (found.modified == before.modified && found.size == before.size) return;
  // Another thread may have vouched for a longer file since `found` was taken.
  const bool has_shrunk = found.size < before.size && size() < before.size;
  if (has_shrunk || (landmark_.size > 0 && hash_of(landmark_) != landmark_.hash)) {
    throw FrameError(FrameStatus::damaged, "the file was truncated or rewritten during the run");
  }
  lock.lock();
  vouched_for_ = found;
}

uint64_t InputFile::size() const { return descriptor()->stamp().size; }

void InputFile::read(uint64_t offset, std::span<uint8_t> out) const {
  if (descriptor()->read_some(offset, out) < out.size()) throw_truncated();
}

}  // namespace ringsum
