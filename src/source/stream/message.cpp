#include "source/stream/message.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "codec/bitshuffle.hpp"
#include "codec/compression.hpp"
#include "codec/filters.hpp"
#include "common/limits.hpp"
#include "common/text.hpp"

namespace ringsum::stream {
namespace {

class MessageBytes final : public FrameBytes {
 public:
  MessageBytes(Bytes bytes, size_t alignment, std::shared_ptr<const void> owner)
      : bytes_(bytes), alignment_(alignment), owner_(std::move(owner)) {}

  size_t size() const override { return bytes_.size(); }
  void read(size_t offset, std::span<uint8_t> out) const override {
    std::copy_n(bytes_.data() + offset, out.size(), out.data());
  }
  // CBOR puts raw pixels at any offset.
  const uint8_t* data() const override {
    return reinterpret_cast<uintptr_t>(bytes_.data()) % alignment_ == 0 ? bytes_.data() : nullptr;
  }

 private:
  Bytes bytes_;
  size_t alignment_;
  std::shared_ptr<const void> owner_;
};

size_t unpacked_size(const Array& array) { return array.shape.pixels() * pixel_bytes(array.type); }

void check_array(const Array& array) {
  if (!array.fault.empty()) throw_damaged(array.fault);
  if (array.packing == Packing::raw && array.bytes.size() != unpacked_size(array)) {
    throw_damaged("its pixel data do not have the size of its shape");
  }
}

// Of any packing but `raw`.
PooledBuffer unpacked(const Array& array) {
  const size_t size = unpacked_size(array);
  PooledBuffer out(array.packing == Packing::lz4_chunk ? array.bytes.size() : size);
  if (array.packing == Packing::bitshuffle_lz4) {
    decode_bitshuffle_lz4(array.bytes, pixel_bytes(array.type), out.span());
  } else if (array.packing == Packing::bitshuffle_zstd) {
    decode_bitshuffle_zstd(array.bytes, pixel_bytes(array.type), out.span());
  } else if (array.packing == Packing::lz4_block) {
    out.resize(expand_lz4_block(array.bytes, out.span()));
  } else {
    std::ranges::copy(array.bytes, out.data());
    undo_filter({filter_id::lz4, {}}, size, out);
  }
  if (out.size() != size) throw_damaged("its pixel data expand to too few bytes");
  return out;
}

}  // namespace

Message decode_message(std::span<const Bytes> parts) {
  if (parts.size() > most_parts)
    throw MessageError(fmt::format("it has over {} parts", most_parts));
  if (parts.empty() || parts[0].empty()) throw MessageError("it is empty");
  if (parts[0][0] == '{') return decode_v1(parts);
  return decode_v2(parts[0]);
}

bool is_usable(Shape shape) {
  return shape.rows > 0 && shape.columns > 0 && shape.rows <= limits::frame_pixels / shape.columns;
}

Shape usable_shape(int64_t rows, int64_t columns) {
  if (is_usable({rows, columns})) return {rows, columns};
  throw MessageError(fmt::format("its shape, {} x {}, cannot be used", rows, columns));
}

void describe_values(Settings& settings, std::string_view detector, double saturation) {
  const std::string text = lower_case(detector.substr(0, 200));
  for (const char* maker : {"dectris", "eiger", "pilatus"}) {
    settings.format.flags_invalid_pixels |= text.find(maker) != text.npos;
  }
  if (saturation > 0) settings.format.highest_valid = saturation;
}

EncodedFrame frame_of(const Array& array, std::shared_ptr<const void> owner) {
  check_array(array);
  const PixelFormat format{array.type};
  if (array.packing == Packing::bitshuffle_lz4) {
    return {Encoding::bitshuffle_lz4, format,
            std::make_shared<MessageBytes>(array.bytes, 1, std::move(owner))};
  }
  if (array.packing != Packing::raw)
    return {Encoding::raw, format, to_frame_bytes(unpacked(array))};
  return {Encoding::raw, format,
          std::make_shared<MessageBytes>(array.bytes, pixel_bytes(array.type), std::move(owner))};
}

Mask mask_of(const Array& array) {
  check_array(array);
  if (array.type == PixelType::float32) throw_damaged("it does not hold integers");
  const PooledBuffer expanded = array.packing == Packing::raw ? PooledBuffer() : unpacked(array);
  const uint8_t* words = array.packing == Packing::raw ? array.bytes.data() : expanded.data();
  const size_t width = pixel_bytes(array.type), second = width > 1 ? 1 : 0;
  Mask mask{array.shape, std::vector<uint8_t>(array.shape.pixels())};
  // As in NXmx, the bits above the first 16 only tag a pixel.
  for (uint8_t& value : mask.values) {
    value = (words[0] | words[second]) != 0;
    words += width;
  }
  return mask;
}

}  // namespace ringsum::stream
