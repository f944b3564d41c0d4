// Large zeroed arrays that are cheap to bring into memory.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <type_traits>
#include <vector>

namespace ringsum {

// Page-aligned zeroed memory, on huge pages where it is large: set-up otherwise spends a third of
// its time in page faults.
std::shared_ptr<void> allocate_pages(size_t bytes);

template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  Buffer() = default;
  explicit Buffer(size_t size) : pages_(allocate_pages(size * sizeof(T))), size_(size) {}
  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) noexcept = default;

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return static_cast<T*>(pages_.get()); }
  const T* data() const { return static_cast<const T*>(pages_.get()); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }

 private:
  std::shared_ptr<void> pages_;
  size_t size_ = 0;
};

// Keeps copies of arrays side by side on huge pages, for as long as it lives. Thread-safe.
class Arena {
 public:
  template <class T>
  std::span<const T> keep(std::span<const T> values) {
    return {static_cast<const T*>(keep_bytes(values.data(), values.size_bytes())), values.size()};
  }

 private:
  const void* keep_bytes(const void* data, size_t bytes);

  std::mutex mutex_;
  std::vector<Buffer<std::byte>> slabs_;
  size_t used_ = 0;  // of the last slab
};

}  // namespace ringsum
