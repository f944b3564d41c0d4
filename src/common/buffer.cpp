#include "common/buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <new>

namespace ringsum {

std::shared_ptr<void> allocate_pages(size_t bytes) {
  if (bytes == 0) return nullptr;
  constexpr size_t huge_page = size_t{2} << 20;
  const bool huge = bytes >= huge_page / 2;
  // Enough to align both ends; pages that are never touched cost nothing.
  const size_t mapped = huge ? bytes + 2 * huge_page : bytes;
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();  // NOLINT(performance-no-int-to-ptr)
  auto* start = static_cast<std::byte*>(base);
  if (huge) {
    madvise(base, mapped, MADV_HUGEPAGE);  // only a hint, so failure changes nothing
    start += -reinterpret_cast<uintptr_t>(base) % huge_page;
  }
  return {start, [base, mapped](void*) { munmap(base, mapped); }};
}

const void* Arena::keep_bytes(const void* data, size_t bytes) {
  if (bytes == 0) return nullptr;
  constexpr size_t cache_line = 64;
  constexpr size_t first_slab = size_t{256} << 10;
  constexpr size_t later_slab = size_t{32} << 20;
  std::byte* place = nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (slabs_.empty() || used_ + bytes > slabs_.back().size()) {
      slabs_.emplace_back(std::max(bytes, slabs_.empty() ? first_slab : later_slab));
      used_ = 0;
    }
    place = slabs_.back().data() + used_;
    used_ += (bytes + cache_line - 1) / cache_line * cache_line;
  }
  return std::memcpy(place, data, bytes);
}

}  // namespace ringsum
