#include "codec/pooled_buffer.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "common/fork_locks.hpp"

namespace ringsum {
namespace {

// malloc recycles smaller blocks well by itself.
constexpr size_t smallest_kept = size_t{1} << 16;

struct Spares {
  Spares() { hold_across_fork(mutex); }

  std::mutex mutex;
  std::multimap<size_t, std::unique_ptr<uint8_t[]>> by_capacity;
};

// Never destroyed: buffers may outlive static objects.
Spares& spares() {
  static Spares& all = *new Spares;
  return all;
}

// Four capacities to each doubling, so that compressed chunks of varying size share memory.
size_t capacity_for(size_t size) {
  if (size < smallest_kept) return size;
  const size_t step = std::bit_floor(size) / 4;
  return (size + step - 1) / step * step;
}

// An engine holds a batch of frames, whose first use would otherwise cost 4,000 faults each.
uint8_t* on_huge_pages(uint8_t* memory, size_t capacity) {
  constexpr size_t huge_page = size_t{1} << 21;
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory) % huge_page;
  if (capacity >= skipped + huge_page) {
    madvise(memory + skipped, (capacity - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
  }
  return memory;
}

uint8_t* allocate(size_t capacity) {
  if (capacity >= smallest_kept) {
    const std::scoped_lock lock(spares().mutex);
    auto& kept = spares().by_capacity;
    // The newest is the likeliest to be in a cache.
    if (auto after = kept.upper_bound(capacity);
        after != kept.begin() && (--after)->first == capacity) {
      return kept.extract(after).mapped().release();
    }
  }
  return on_huge_pages(new uint8_t[capacity], capacity);
}

class PooledFrameBytes final : public FrameBytes {
 public:
  explicit PooledFrameBytes(PooledBuffer bytes) : bytes_(std::move(bytes)) {}
  size_t size() const override { return bytes_.size(); }
  void read(size_t offset, std::span<uint8_t> out) const override {
    std::copy_n(bytes_.data() + offset, out.size(), out.data());
  }
  const uint8_t* data() const override { return bytes_.data(); }
  size_t held_bytes() const override { return bytes_.capacity(); }

 private:
  PooledBuffer bytes_;
};

}  // namespace

PooledBuffer::PooledBuffer(size_t size)
    : memory_(allocate(capacity_for(size)), Recycle{capacity_for(size)}), size_(size) {}

void PooledBuffer::resize(size_t size) {
  if (size > capacity()) {
    PooledBuffer larger(size);
    std::copy_n(data(), size_, larger.data());
    *this = std::move(larger);
  }
  size_ = size;
}

void PooledBuffer::Recycle::operator()(uint8_t* memory) const {
  std::unique_ptr<uint8_t[]> owned(memory);
  if (capacity < smallest_kept) return;
  const std::scoped_lock lock(spares().mutex);
  spares().by_capacity.emplace(capacity, std::move(owned));
}

void PooledBuffer::release_spares() {
  const std::scoped_lock lock(spares().mutex);
  spares().by_capacity.clear();
}

std::shared_ptr<const FrameBytes> to_frame_bytes(PooledBuffer buffer) {
  return std::make_shared<PooledFrameBytes>(std::move(buffer));
}

}  // namespace ringsum
