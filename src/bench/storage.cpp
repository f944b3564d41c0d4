#include "bench/storage.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <deque>

#include "bench/stopwatch.hpp"
#include "common/input_file.hpp"
#include "common/parallel.hpp"

namespace ringsum {
namespace {

constexpr uint64_t most_bytes_dropped = uint64_t{4} << 30;
constexpr size_t most_files_dropped = 4096;
constexpr uint64_t stretch_bytes = uint64_t{16} << 20;  // one reader's, from start to end
constexpr uint64_t request_bytes = uint64_t{1} << 20;

struct FileStretch {
  const InputFile* file;
  uint64_t first, end;
};

void drop_from_cache(const std::filesystem::path& file, uint64_t bytes) {
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return;
  fdatasync(descriptor);  // pages that wait to be written would stay
  posix_fadvise(descriptor, 0, static_cast<off_t>(bytes), POSIX_FADV_DONTNEED);
  close(descriptor);
}

uint64_t bytes_from_storage() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_inblock * uint64_t{512};
}

}  // namespace

std::optional<double> time_storage(const std::vector<std::filesystem::path>& files,
                                   double seconds) {
  std::deque<InputFile> dropped;
  std::vector<FileStretch> stretches;
  uint64_t allowance = most_bytes_dropped;
  while (allowance > 0 && dropped.size() < std::min(files.size(), most_files_dropped)) {
    const InputFile& file = dropped.emplace_back(files[dropped.size()]);
    const uint64_t size = std::min(file.size(), allowance);
    drop_from_cache(file.path(), size);
    allowance -= size;
    for (uint64_t first = 0; first < size; first += stretch_bytes) {
      stretches.push_back({&file, first, std::min(size, first + stretch_bytes)});
    }
  }

  std::vector<std::vector<uint8_t>> buffers(storage_readers, std::vector<uint8_t>(request_bytes));
  std::atomic<uint64_t> bytes = 0;
  const uint64_t fetched_before = bytes_from_storage();
  const Stopwatch watch;
  parallel_for(std::ssize(stretches), storage_readers, [&](int64_t index, int reader) {
    const auto [file, first, end] = stretches[index];
    for (uint64_t at = first; at < end && (bytes == 0 || watch.seconds() < seconds);) {
      const uint64_t size = std::min(request_bytes, end - at);
      file->read(at, {buffers[reader].data(), size});
      at += size;
      bytes += size;
    }
  });
  const double elapsed = watch.seconds();
  // Not so in tmpfs, with hard links to one file, or where a file system has a cache of its own.
  const bool were_cold = bytes > 0 && bytes_from_storage() - fetched_before >= bytes / 10 * 9;
  return were_cold ? std::optional(static_cast<double>(bytes) / elapsed) : std::nullopt;
}

}  // namespace ringsum
