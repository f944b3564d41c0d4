#include "source/images/reader.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "common/limits.hpp"
#include "source/images/damage.hpp"

namespace ringsum::images {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

struct Half {
  uint16_t bits;
};

// A stored value as engines take it.
template <class T>
auto deliver(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    const int exponent = (value.bits >> 10) & 31;
    const int fraction = value.bits & 1023;
    float size = exponent ? std::ldexp(float(1024 + fraction), exponent - 25)
                          : std::ldexp(float(fraction), -24);
    if (exponent == 31) size = fraction ? not_a_number : std::numeric_limits<float>::infinity();
    return value.bits >> 15 ? -size : size;
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    // The largest value of an unsigned type is invalid, and must stay so as a float.
    return value == std::numeric_limits<T>::max() ? not_a_number : static_cast<float>(value);
  } else if constexpr (sizeof(T) == 8) {
    return static_cast<float>(value);
  } else {
    return value;
  }
}

template <class T>
uint8_t masks(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    return deliver(value) != 0;
  } else {
    return value != 0;
  }
}

template <class Visitor>
void visit_sample(Sample sample, Visitor&& visitor) {
  const auto by_width = [&](auto one, auto two, auto four, auto eight) {
    if (sample.bytes == 1) return visitor(one);
    if (sample.bytes == 2) return visitor(two);
    if (sample.bytes == 4) return visitor(four);
    return visitor(eight);
  };
  if (sample.kind == Sample::floating) return by_width(Half{}, Half{}, float{}, double{});
  if (sample.kind == Sample::signed_integer) {
    return by_width(int8_t{}, int16_t{}, int32_t{}, int64_t{});
  }
  return by_width(uint8_t{}, uint16_t{}, uint32_t{}, uint64_t{});
}

template <class Word>
void swap_halves(std::span<uint8_t> bytes) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word;
    std::memcpy(&word, bytes.data() + at, sizeof word);
    word = static_cast<Word>(word << (4 * sizeof word) | word >> (4 * sizeof word));
    std::memcpy(bytes.data() + at, &word, sizeof word);
  }
}

// Unlike one byte swap, these passes are vectorised for any x86-64.
void reverse_bytes(std::span<uint8_t> bytes, size_t width) {
  if (width >= 2) swap_halves<uint16_t>(bytes);
  if (width >= 4) swap_halves<uint32_t>(bytes);
  if (width >= 8) swap_halves<uint64_t>(bytes);
}

// Writes convert(pixel) to `out` for the pixels from `first` on, through a piece that stays cached.
template <class T, class Convert>
void convert_pixels(const StoredFrame& frame, size_t first, std::span<uint8_t> out,
                    Convert convert) {
  using Result = decltype(convert(T{}));
  constexpr size_t piece_pixels = (size_t{1} << 16) / sizeof(T);
  const size_t pixels = out.size() / sizeof(Result);
  const PooledBuffer piece(std::min(pixels, piece_pixels) * sizeof(T));
  for (size_t done = 0; done < pixels; done += piece_pixels) {
    const size_t count = std::min(piece_pixels, pixels - done);
    const std::span<uint8_t> stored = piece.span().first(count * sizeof(T));
    frame.bytes->read((first + done) * sizeof(T), stored);
    if (frame.layout.sample.big_endian) reverse_bytes(stored, sizeof(T));
    uint8_t* target = out.data() + done * sizeof(Result);
    for (size_t i = 0; i < count; ++i) {
      T value;
      std::memcpy(&value, stored.data() + i * sizeof(T), sizeof(T));
      const Result result = convert(value);
      std::memcpy(target + i * sizeof(Result), &result, sizeof(Result));
    }
  }
}

PixelType delivered_type(Sample sample) {
  if (sample.kind == Sample::floating || sample.bytes == 8) return PixelType::float32;
  const bool is_signed = sample.kind == Sample::signed_integer;
  if (sample.bytes == 1) return is_signed ? PixelType::int8 : PixelType::uint8;
  if (sample.bytes == 2) return is_signed ? PixelType::int16 : PixelType::uint16;
  return is_signed ? PixelType::int32 : PixelType::uint32;
}

// Converts what is asked for, when it is asked for: no whole frame is written to memory.
class ConvertedBytes final : public FrameBytes {
 public:
  explicit ConvertedBytes(StoredFrame frame)
      : frame_(std::move(frame)), width_(pixel_bytes(delivered_type(frame_.layout.sample))) {}

  size_t size() const override { return frame_.layout.shape.pixels() * width_; }
  size_t held_bytes() const override { return frame_.bytes->held_bytes(); }

  void read(size_t offset, std::span<uint8_t> out) const override {
    const size_t skipped = offset % width_;
    if (skipped == 0 && out.size() % width_ == 0) return read_pixels(offset / width_, out);
    const PooledBuffer whole_pixels((skipped + out.size() + width_ - 1) / width_ * width_);
    read_pixels(offset / width_, whole_pixels.span());
    std::copy_n(whole_pixels.data() + skipped, out.size(), out.data());
  }

 private:
  void read_pixels(size_t first, std::span<uint8_t> out) const {
    visit_sample(frame_.layout.sample, [&]<class T>(T) {
      convert_pixels<T>(frame_, first, out, [](T value) { return deliver(value); });
    });
  }

  StoredFrame frame_;
  size_t width_;
};

std::string type_name(Sample sample) {
  if (sample.kind == Sample::boolean) return "bool";
  constexpr std::string_view kinds[] = {"uint", "int", "float"};
  return fmt::format("{}{}", kinds[sample.kind], 8 * sample.bytes);
}

}  // namespace

Sample checked_sample(Sample::Kind kind, int64_t bits, bool big_endian) {
  const bool is_byte = bits == 8 && kind != Sample::floating;
  const bool is_wider = (bits == 16 || bits == 32 || bits == 64) && kind != Sample::boolean;
  if (!is_byte && !is_wider) {
    fail("{}-bit {} pixels are not supported", bits,
         kind == Sample::floating ? "float" : "integer");
  }
  return {kind, static_cast<uint8_t>(bits / 8), big_endian && is_wider};
}

Shape checked_shape(int64_t rows, int64_t columns) {
  if (rows <= 0 || columns <= 0) fail("an image of {} x {} has no pixels", rows, columns);
  if (rows > limits::frame_pixels / columns) {
    fail("an image of {} x {} is past the limit of {} pixels", rows, columns, limits::frame_pixels);
  }
  return {rows, columns};
}

int64_t checked_frame_count(int64_t frames) {
  if (frames <= 0) fail("the file holds no frames");
  if (frames > limits::image_file_frames) {
    fail("{} frames are past the limit of {} in one image file", frames, limits::image_file_frames);
  }
  return frames;
}

void Reader::describe(ImageFormat format, const Content& content, const Layout& first,
                      int64_t frames, std::string_view compression,
                      std::optional<double> saturation) {
  info_ = {.format = format,
           .shape = first.shape,
           .type = delivered_type(first.sample),
           .stored_type = type_name(first.sample),
           .compression = std::string(compression),
           .frames = checked_frame_count(frames),
           .saturation = saturation};
  if (content.packing() != Packing::none) {
    info_.compression = compression == "none" ? "" : info_.compression + ", ";
    info_.compression += name(content.packing());
  }
}

std::shared_ptr<const Content> Reader::content_for(int64_t index) const {
  if (index < 0 || index >= info_.frames) {
    throw FrameError(FrameStatus::missing, fmt::format("the file has no frame {}", index));
  }
  const std::lock_guard lock(mutex_);
  auto content = content_.lock();
  if (!content) content_ = content = Content::open(file_);
  if (content->packing() != Packing::none && info_.frames > 1) {
    // Or the file would be unpacked again whenever none of its frames happens to be in use.
    thread_local std::shared_ptr<const Content> last_unpacked;
    last_unpacked = index + 1 < info_.frames ? content : nullptr;
  }
  return content;
}

StoredFrame Reader::checked_frame(int64_t index) const {
  StoredFrame frame = stored_frame(*content_for(index), index);
  if (frame.layout.shape != info_.shape) {
    fail("the frame is {}, but the first of its file is {}", to_string(frame.layout.shape),
         to_string(info_.shape));
  }
  return frame;
}

EncodedFrame Reader::open_frame(int64_t index) const {
  StoredFrame stored = checked_frame(index);
  const Sample sample = stored.layout.sample;
  EncodedFrame frame;
  frame.format.type = delivered_type(sample);
  frame.format.highest_valid = stored.saturation.value_or(frame.format.highest_valid);
  if (!sample.big_endian && sample.bytes == pixel_bytes(frame.format.type)) {
    frame.bytes = std::move(stored.bytes);
  } else {
    frame.bytes = std::make_shared<ConvertedBytes>(std::move(stored));
  }
  return frame;
}

Mask Reader::read_mask(int64_t index) const {
  const StoredFrame frame = checked_frame(index);
  Mask mask{info_.shape, std::vector<uint8_t>(info_.shape.pixels())};
  visit_sample(frame.layout.sample, [&]<class T>(T) {
    convert_pixels<T>(frame, 0, mask.values, [](T value) { return masks(value); });
  });
  return mask;
}

std::vector<HeaderValue> Reader::header_values(int64_t index) const {
  return stored_values(*content_for(index), index);
}

}  // namespace ringsum::images
