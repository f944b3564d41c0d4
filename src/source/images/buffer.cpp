#include "source/images/buffer.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

namespace ringsum::images {
namespace {

// Smaller blocks come straight from the allocator, which reuses them well.
constexpr size_t granule = size_t{1} << 17;

// Never holds more blocks than were once in use together.
class Pool {
 public:
  // Never destroyed: buffers may outlive static objects.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  std::pair<size_t, uint8_t*> take(size_t size) {
    const std::lock_guard lock(mutex_);
    const auto fit = blocks_.lower_bound(size);
    if (fit != blocks_.end() && fit->first / 2 <= size) {
      const std::pair<size_t, uint8_t*> block = *fit;
      blocks_.erase(fit);
      return block;
    }
    if (fit != blocks_.begin()) {
      const auto too_small = std::prev(fit);
      delete[] too_small->second;
      blocks_.erase(too_small);
    }
    const size_t capacity = (size + granule - 1) / granule * granule;
    return {capacity, new uint8_t[capacity]};
  }

  void give(size_t capacity, uint8_t* block) {
    const std::lock_guard lock(mutex_);
    blocks_.emplace(capacity, block);
  }

 private:
  std::mutex mutex_;
  std::multimap<size_t, uint8_t*> blocks_;
};

class BufferBytes final : public FrameBytes {
 public:
  explicit BufferBytes(Buffer buffer) : buffer_(std::move(buffer)) {}

  size_t size() const override { return buffer_.size(); }
  void read(size_t offset, std::span<uint8_t> out) const override {
    std::copy_n(buffer_.data() + offset, out.size(), out.data());
  }
  const uint8_t* data() const override { return buffer_.data(); }
  size_t held_bytes() const override { return buffer_.size(); }

 private:
  Buffer buffer_;
};

}  // namespace

Buffer::Buffer(size_t size) : size_(size) {
  const auto [capacity, block] =
      size < granule ? std::pair(size, new uint8_t[size]) : Pool::instance().take(size);
  block_ = {block, Recycle{capacity}};
}

void Buffer::resize(size_t size) {
  if (size > block_.get_deleter().capacity) {
    Buffer larger(size);
    std::copy_n(data(), size_, larger.data());
    *this = std::move(larger);
  }
  size_ = size;
}

void Buffer::Recycle::operator()(uint8_t* block) const {
  if (capacity < granule) {
    delete[] block;
  } else {
    Pool::instance().give(capacity, block);
  }
}

std::shared_ptr<const FrameBytes> share(Buffer buffer) {
  return std::make_shared<BufferBytes>(std::move(buffer));
}

}  // namespace ringsum::images
