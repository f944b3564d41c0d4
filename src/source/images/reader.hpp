// What the readers of all formats share: each yields stored pixels, and the base converts them.
#pragma once

#include <mutex>

#include "source/images/content.hpp"
#include "source/images/image_file.hpp"

namespace ringsum::images {

// How one pixel is stored.
struct Sample {
  enum Kind : uint8_t { unsigned_integer, signed_integer, floating, boolean };

  Kind kind = unsigned_integer;
  uint8_t bytes = 1;  // 1, 2, 4 or 8, and not 1 if floating
  bool big_endian = false;
};

// Throws FrameError for a width that no supported type has.
Sample checked_sample(Sample::Kind kind, int64_t bits, bool big_endian);
// These throw FrameError for sizes that are empty or past the limits.
Shape checked_shape(int64_t rows, int64_t columns);
int64_t checked_frame_count(int64_t frames);

struct Layout {
  Shape shape;
  Sample sample;

  size_t bytes() const { return shape.pixels() * sample.bytes; }
};

struct StoredFrame {
  Layout layout;
  std::shared_ptr<const FrameBytes> bytes;  // layout.bytes() of them, row-major
  std::optional<double> saturation = std::nullopt;
};

class Reader : public ImageFile {
 public:
  const ImageInfo& info() const final { return info_; }
  EncodedFrame open_frame(int64_t index) const final;
  Mask read_mask(int64_t index) const final;
  std::vector<HeaderValue> header_values(int64_t index) const final;

 protected:
  explicit Reader(std::filesystem::path file) : file_(std::move(file)) {}

  // Each constructor calls this once.
  void describe(ImageFormat format, const Content& content, const Layout& first, int64_t frames,
                std::string_view compression = "none",
                std::optional<double> saturation = std::nullopt);

  // `index` is below info().frames.
  virtual StoredFrame stored_frame(const Content& content, int64_t index) const = 0;
  virtual std::vector<HeaderValue> stored_values(const Content& /*content*/,
                                                 int64_t /*index*/) const {
    return {};
  }

 private:
  std::shared_ptr<const Content> content_for(int64_t index) const;
  StoredFrame checked_frame(int64_t index) const;

  std::filesystem::path file_;
  ImageInfo info_;
  mutable std::mutex mutex_;
  mutable std::weak_ptr<const Content> content_;  // shared by the frames in use
};

using OpenFormat = std::unique_ptr<ImageFile>(const std::filesystem::path&, const Content&);
OpenFormat open_tiff, open_cbf, open_edf, open_npy, open_fit2d_mask, open_text;

bool starts_with_number_row(std::string_view text);

}  // namespace ringsum::images
