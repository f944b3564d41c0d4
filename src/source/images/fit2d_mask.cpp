// Fit2D's mask files.
#include "source/images/decoder.hpp"

namespace ringsum::images {
namespace {

// A 1024-byte header, then one bit for each pixel, lowest first, in rows of whole 32-bit words.
class Fit2dMask final : public ImageDecoder {
 public:
  Fit2dMask(const std::filesystem::path& file, const Content& content) : ImageDecoder(file) {
    int32_t size[2] = {};
    content.read(16, {reinterpret_cast<uint8_t*>(size), sizeof size});
    layout_ = {checked_shape(size[1], size[0]), {SampleType::boolean}};
    describe(ImageFormat::fit2d_mask, content, layout_, 1);
  }

 private:
  StoredFrame stored_frame(const Content& content, int64_t /*index*/) const override {
    const auto [rows, columns] = layout_.shape;
    const size_t row_bytes = (columns + 31) / 32 * 4;
    const PooledBuffer bits = content.load(1024, rows * row_bytes);
    PooledBuffer pixels(layout_.bytes());
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        pixels.data()[row * columns + column] =
            bits.data()[row * row_bytes + column / 8] >> (column % 8) & 1;
      }
    }
    return {layout_, to_frame_bytes(std::move(pixels))};
  }

  Layout layout_;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_fit2d_mask(const std::filesystem::path& file,
                                              const Content& content) {
  return std::make_unique<Fit2dMask>(file, content);
}

}  // namespace ringsum::images
