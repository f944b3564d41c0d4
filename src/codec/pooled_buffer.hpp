// Uninitialised bytes whose memory is used again, since the page faults of a fresh frame cost more
// than decoding it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "codec/encoded_frame.hpp"

namespace ringsum {

class PooledBuffer {
 public:
  PooledBuffer() = default;
  explicit PooledBuffer(size_t size);

  uint8_t* data() const { return memory_.get(); }
  size_t size() const { return size_; }
  size_t capacity() const { return memory_.get_deleter().capacity; }
  std::span<uint8_t> span() const { return {data(), size_}; }
  // Keeps the content.
  void resize(size_t size);

  // Hands the memory that no PooledBuffer is using back to the system.
  static void release_spares();

 private:
  struct Recycle {
    size_t capacity;
    void operator()(uint8_t* memory) const;
  };

  std::unique_ptr<uint8_t, Recycle> memory_{nullptr, Recycle{0}};
  size_t size_ = 0;
};

std::shared_ptr<const FrameBytes> to_frame_bytes(PooledBuffer buffer);

}  // namespace ringsum
