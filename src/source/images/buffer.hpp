// Uninitialised memory. Large blocks are reused: faulting in fresh pages for each frame costs more
// than decoding it.
#pragma once

#include <memory>
#include <span>

#include "codec/encoded_frame.hpp"

namespace ringsum::images {

class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size);

  uint8_t* data() const { return block_.get(); }
  size_t size() const { return size_; }
  std::span<uint8_t> span() const { return {data(), size_}; }
  // Keeps the content.
  void resize(size_t size);

 private:
  struct Recycle {
    size_t capacity;
    void operator()(uint8_t* block) const;
  };

  std::unique_ptr<uint8_t, Recycle> block_{nullptr, Recycle{0}};
  size_t size_ = 0;
};

std::shared_ptr<const FrameBytes> share(Buffer buffer);

}  // namespace ringsum::images
