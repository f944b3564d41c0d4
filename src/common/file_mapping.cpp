#include "common/file_mapping.hpp"

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <tuple>

#include "common/cores.hpp"

namespace ringsum {

// What the handler knows of a mapping.
struct FileMapping::Record {
  std::atomic<bool> is_taken = false;
  std::atomic<uintptr_t> start = 0, end = 0;
  std::atomic<uintptr_t> first_lost = 0;  // zeros stand from here to the end
};

namespace {

constexpr uint64_t huge_page_bytes = 2 << 20;
constexpr size_t usual_mapping_bytes = 64 << 20;
constexpr int64_t mapped_bytes_per_core = 128 << 20;  // they count as resident memory
constexpr size_t fault_around_bytes = 64 << 10;       // that Linux maps at each page fault

std::array<FileMapping::Record, 4096> mapping_records;
std::atomic<int64_t> mapping_allowance = 0;  // bytes
struct sigaction earlier_bus_action = {};
uintptr_t system_page_bytes = 0;

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  for (FileMapping::Record& record : mapping_records) {
    const uintptr_t start = record.start, end = record.end;
    if (info->si_code <= 0 || start == 0 || address < start || address >= end) continue;
    if (record.start != start) continue;  // it was being reused, for another mapping
    const uintptr_t page = address - address % system_page_bytes;
    uintptr_t known = record.first_lost;
    while (page < known && !record.first_lost.compare_exchange_weak(known, page)) {
    }
    const int saved = errno;
    // NOLINTBEGIN(performance-no-int-to-ptr)
    const bool is_mended = mmap(reinterpret_cast<void*>(page), end - page, PROT_READ,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED;
    // NOLINTEND(performance-no-int-to-ptr)
    errno = saved;
    if (is_mended) return;
  }
  if ((earlier_bus_action.sa_flags & SA_SIGINFO) != 0) {
    return earlier_bus_action.sa_sigaction(signal, info, context);
  }
  // A fault happens again on return, and then takes its usual course.
  sigaction(signal, &earlier_bus_action, nullptr);
  if (info->si_code <= 0) raise(signal);
}

// A driver that is loaded later may set a handler of its own.
bool handles_bus_errors() {
  struct sigaction action = {};
  sigaction(SIGBUS, nullptr, &action);
  return action.sa_sigaction == on_bus_error;
}

}  // namespace

void allow_file_mappings() {
  // Mappings would take from the address space that the work itself needs.
  rlimit limit = {};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return;
  system_page_bytes = sysconf(_SC_PAGESIZE);
  struct sigaction action = {};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGBUS, &action, &earlier_bus_action);
  sigset_t bus;
  sigemptyset(&bus);
  sigaddset(&bus, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &bus, nullptr);
  mapping_allowance = allowed_cores() * mapped_bytes_per_core;
}

FileMapping::FileMapping(std::shared_ptr<const InputFile> file, uint64_t offset, uint64_t end)
    : file_(std::move(file)),
      offset_(offset),
      end_(end),
      size_((end - offset + huge_page_bytes - 1) / huge_page_bytes * huge_page_bytes) {
  if (mapping_allowance < int64_t(size_) || !handles_bus_errors()) return;
  const std::shared_ptr<const Descriptor> descriptor = file_->descriptor();
  const auto free = std::ranges::find_if(
      mapping_records, [](Record& record) { return !record.is_taken.exchange(true); });
  if (free == mapping_records.end()) return;
  start_ = descriptor->map(offset, size_);
  if (start_ == nullptr) {
    free->is_taken = false;
    return;
  }
  mapping_allowance -= int64_t(size_);
  record_ = &*free;
  record_->first_lost = record_->end = reinterpret_cast<uintptr_t>(start_ + size_);
  record_->start = reinterpret_cast<uintptr_t>(start_);
}

FileMapping::~FileMapping() {
  if (record_ == nullptr) return;
  record_->start = 0;
  record_->is_taken = false;
  munmap(start_, size_);
  mapping_allowance += int64_t(size_);
}

std::shared_ptr<const FileMapping> FileMapping::of(const std::shared_ptr<const InputFile>& file,
                                                   uint64_t offset, size_t size) {
  // A thread's next frames lie in the same mapping, since unmapping interrupts every core.
  thread_local std::shared_ptr<const FileMapping> last;
  if (size < fault_around_bytes) return nullptr;  // a copy is quicker
  const auto ends_by = [&](uint64_t end) { return offset <= end && size <= end - offset; };
  if (!last || last->file_ != file || offset < last->offset_ || !ends_by(last->end_) ||
      last->has_lost(offset, size)) {
    last.reset();
    if (mapping_allowance <= 0 || !file->descriptor()->is_local()) return nullptr;
    // The rest of a file's last page reads as zeros, with no signal.
    const uint64_t file_end = file->size();
    if (!ends_by(file_end)) return nullptr;
    const uint64_t first = offset - offset % huge_page_bytes;
    auto made = std::make_shared<const FileMapping>(
        file, first, std::clamp(first + usual_mapping_bytes, offset + size, file_end));
    if (made->record_ == nullptr) return nullptr;
    last = std::move(made);
  }
  // Prefetching passes over pages that are not in place. Unlike MADV_POPULATE_READ, faults do not
  // take the lock for which other threads' unmapping would wait.
  const volatile uint8_t* const bytes = last->at(offset);
  for (size_t at = 0; at < size; at += fault_around_bytes) std::ignore = uint8_t{bytes[at]};
  std::ignore = uint8_t{bytes[size - 1]};
  return last->has_lost(offset, size) ? nullptr : last;
}

bool FileMapping::has_lost(uint64_t offset, size_t size) const {
  return record_->first_lost < reinterpret_cast<uintptr_t>(at(offset) + size);
}

}  // namespace ringsum
