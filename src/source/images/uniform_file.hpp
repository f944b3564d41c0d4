// Uncompressed frames of one layout at even spaces, as several formats store them.
#pragma once

#include "source/images/decoder.hpp"

namespace ringsum::images {

struct UniformFrames {
  Layout layout;
  int64_t count = 1;
  size_t offset = 0;  // of the first
  size_t gap = 0;     // bytes after each
  Meaning meaning{};
  std::vector<HeaderValue> values{};  // of every frame
};

class UniformFile final : public ImageDecoder {
 public:
  UniformFile(ImageFormat format, const std::filesystem::path& file, const Content& content,
              UniformFrames frames)
      : ImageDecoder(file), frames_(std::move(frames)) {
    describe(format, content, frames_.layout, frames_.count, "none", frames_.meaning);
  }

 private:
  StoredFrame stored_frame(const Content& content, int64_t index) const override {
    const size_t size = frames_.layout.bytes();
    return {frames_.layout, content.window(frames_.offset + index * (size + frames_.gap), size),
            frames_.meaning};
  }
  std::vector<HeaderValue> stored_values(const Content& /*content*/,
                                         int64_t /*index*/) const override {
    return frames_.values;
  }

  UniformFrames frames_;
};

}  // namespace ringsum::images
