// Any mappings of a virtual dataset, against a pixel-by-pixel copy.
#include <algorithm>
#include <cstdlib>

#include "source/files/mosaic.hpp"

namespace {

using namespace ringsum;

constexpr int64_t image_count = 6, side = 4, pixels = side * side;

// Each pixel holds its own position, counted from 1.
class Counting final : public Stack {
 public:
  Counting() : Stack({::image_count, side, side}, {}) {}
  EncodedFrame open(int64_t image, const ValidityRules&) const override {
    PooledBuffer values(pixels);
    for (int i = 0; i < pixels; ++i) values.data()[i] = image * pixels + i + 1;
    return frame_in_memory(std::move(values), PixelType::uint8);
  }
};

constexpr size_t region_bytes = 5, piece_bytes = 3 + 2 * region_bytes;

Region region_from(const uint8_t* bytes, int64_t count, Shape shape) {
  const int64_t block = bytes[1] % 3 + 1;
  const AxisSelection axis{bytes[0] % 8, count, block, block + bytes[2] % 3};
  return {{axis}, {bytes[3] % side, bytes[4] % side, shape}};
}

// 0 where nothing is mapped, and -1 where the source is too short.
std::vector<int> copied(const std::vector<Piece>& pieces, int64_t image) {
  std::vector<int> values(pixels);
  for (const Piece& piece : pieces) {
    const Region &from = piece.from, &to = piece.to;
    for (int64_t n = 0; n < to.image_count(); ++n) {
      if (to.leading[0].at(n) != image) continue;
      const Rectangle &a = from.rectangle, &b = to.rectangle;
      const int64_t source_image = from.leading[0].at(n);
      for (int64_t i = 0; i < b.shape.pixels(); ++i) {
        const int64_t shift = i / b.shape.columns * side + i % b.shape.columns;
        values[b.y * side + b.x + shift] =
            source_image < image_count ? source_image * pixels + a.y * side + a.x + shift + 1 : -1;
      }
    }
  }
  return values;
}

void check(const Stack& mosaic, const std::vector<Piece>& pieces, int64_t image) {
  const bool foreseen = mosaic.locate(image).fault != nullptr;
  try {
    const EncodedFrame frame = mosaic.open(image, {});
    const std::vector<int> expected = copied(pieces, image);
    // The source has no masks, so the only one can be that of the gaps.
    std::vector<MaskUse> masks;
    mosaic.list_masks(image, masks);
    if (masks.size() > 1) std::abort();
    const Mask gaps = masks.empty() ? Mask{} : masks[0].set->read(masks[0].index);
    for (int i = 0; i < pixels; ++i) {
      const bool is_gap = !gaps.empty() && gaps.values[i] != 0;
      if (foreseen || frame.bytes->data()[i] != expected[i] || is_gap != (expected[i] == 0))
        std::abort();
    }
  } catch (const FrameError&) {
    if (!foreseen) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto source = std::make_shared<Counting>();
  std::vector<Piece> pieces;
  for (; size >= piece_bytes && pieces.size() < 8; data += piece_bytes, size -= piece_bytes) {
    const Shape shape{data[0] % side + 1, data[1] % side + 1};
    const Region from = region_from(data + 3, data[2] % 8, shape);
    const Region to = region_from(data + 3 + region_bytes, data[2] % 8, shape);
    pieces.push_back({source, from, to});
  }
  try {
    const StackPointer mosaic = make_mosaic({image_count, side, side}, {}, pieces);
    for (int64_t image = 0; image < image_count; ++image) check(*mosaic, pieces, image);
  } catch (const InputError&) {
    // A piece lies outside an image.
  }
  return 0;
}
