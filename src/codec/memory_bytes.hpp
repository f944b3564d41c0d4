// A frame's bytes that are in memory already.
#pragma once

#include <cstring>
#include <utility>
#include <vector>

#include "codec/encoded_frame.hpp"

namespace ringsum {

class MemoryBytes final : public FrameBytes {
 public:
  explicit MemoryBytes(std::vector<uint8_t> owned) : owned_(std::move(owned)), bytes_(owned_) {}
  // The caller keeps `borrowed` alive.
  explicit MemoryBytes(std::span<const uint8_t> borrowed) : bytes_(borrowed) {}
  MemoryBytes(const MemoryBytes&) = delete;
  MemoryBytes& operator=(const MemoryBytes&) = delete;

  size_t size() const override { return bytes_.size(); }
  void read(size_t offset, std::span<uint8_t> out) const override {
    if (!out.empty()) std::memcpy(out.data(), bytes_.data() + offset, out.size());
  }
  const uint8_t* data() const override { return bytes_.data(); }
  size_t held_bytes() const override { return owned_.capacity(); }

 private:
  std::vector<uint8_t> owned_;
  std::span<const uint8_t> bytes_;
};

}  // namespace ringsum
