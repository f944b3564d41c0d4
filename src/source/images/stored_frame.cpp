#include "source/images/stored_frame.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "codec/pooled_buffer.hpp"
#include "common/limits.hpp"
#include "source/images/damage.hpp"

namespace ringsum::images {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

struct Half {
  uint16_t bits;
};

// Half floats become float32, which holds each exactly.
template <class T>
auto as_number(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    const int exponent = (value.bits >> 10) & 31;
    const int fraction = value.bits & 1023;
    float size = exponent ? std::ldexp(float(1024 + fraction), exponent - 25)
                          : std::ldexp(float(fraction), -24);
    if (exponent == 31) size = fraction ? not_a_number : infinity;
    return value.bits >> 15 ? -size : size;
  } else {
    return value;
  }
}

template <class T>
auto narrowed(T value) {
  if constexpr (sizeof(T) == 8) {
    return static_cast<float>(value);
  } else {
    return as_number(value);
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

PixelFormat format_of(const StoredFrame& frame) {
  PixelFormat format;
  format.type = delivered_type(frame.layout.sample, frame.meaning);
  format.highest_valid = frame.meaning.saturation.value_or(format.highest_valid);
  format.dummy = frame.meaning.dummy;
  format.flags_invalid_pixels = frame.meaning.flags_invalid_pixels;
  return format;
}

// Whether engines could judge a pixel otherwise after the conversion. A dummy is matched in float32
// in any case, so plain 64-bit frames keep their vectorised conversion.
bool must_judge_first(const StoredFrame& frame, const PixelRules& rules) {
  const auto& [layout, bytes, meaning] = frame;
  if (meaning.makes_floats()) return true;
  const bool flags = meaning.flags_invalid_pixels || rules.flags_invalid_pixels;
  return layout.sample.bytes == 8 &&
         (layout.sample.kind == Sample::unsigned_integer || meaning.saturation ||
          (flags && layout.sample.kind == Sample::floating));
}

template <class T>
float judged_count(T stored, const PixelFormat& format, const Meaning& meaning,
                   const PixelRules& rules) {
  const PixelState state = judge_pixel(stored, format, rules);
  if (state != PixelState::valid) return state == PixelState::overload ? infinity : not_a_number;
  const auto count = static_cast<float>(double(stored) * meaning.factor + meaning.offset);
  // The programs that write an EDF offset look for their dummy after adding it.
  return meaning.dummy && meaning.dummy->matches(count) ? not_a_number : count;
}

// Converts what is asked for, when it is asked for: no whole frame is written to memory.
class ConvertedBytes final : public FrameBytes {
 public:
  // With `rules`, the pixels become judged floats.
  ConvertedBytes(StoredFrame frame, std::optional<PixelRules> rules)
      : frame_(std::move(frame)),
        format_(format_of(frame_)),
        rules_(rules),
        width_(pixel_bytes(format_.type)) {}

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
      if (!rules_) {
        return convert_pixels<T>(frame_, first, out, [](T value) { return narrowed(value); });
      }
      convert_pixels<T>(frame_, first, out, [&, rules = *rules_](T value) {
        return judged_count(as_number(value), format_, frame_.meaning, rules);
      });
    });
    if (!frame_.meaning.mask) return;
    const uint8_t* masked = frame_.meaning.mask->values.data() + first;
    for (size_t i = 0; i < out.size() / sizeof(float); ++i) {
      if (masked[i] != 0) std::memcpy(&out[i * sizeof(float)], &not_a_number, sizeof(float));
    }
  }

  StoredFrame frame_;
  PixelFormat format_;
  std::optional<PixelRules> rules_;
  size_t width_;
};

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

std::string type_name(Sample sample) {
  if (sample.kind == Sample::boolean) return "bool";
  constexpr std::string_view kinds[] = {"uint", "int", "float"};
  return fmt::format("{}{}", kinds[sample.kind], 8 * sample.bytes);
}

PixelType delivered_type(Sample sample, const Meaning& meaning) {
  if (sample.kind == Sample::floating || sample.bytes == 8 || meaning.makes_floats()) {
    return PixelType::float32;
  }
  const bool is_signed = sample.kind == Sample::signed_integer;
  if (sample.bytes == 1) return is_signed ? PixelType::int8 : PixelType::uint8;
  if (sample.bytes == 2) return is_signed ? PixelType::int16 : PixelType::uint16;
  return is_signed ? PixelType::int32 : PixelType::uint32;
}

EncodedFrame deliver_frame(StoredFrame stored, const PixelRules& rules) {
  const Sample sample = stored.layout.sample;
  EncodedFrame frame;
  if (must_judge_first(stored, rules)) {
    frame.format = {.type = PixelType::float32, .judged = true};
    frame.bytes = std::make_shared<ConvertedBytes>(std::move(stored), rules);
    return frame;
  }
  frame.format = format_of(stored);
  if (!sample.big_endian && sample.bytes == pixel_bytes(frame.format.type)) {
    frame.bytes = std::move(stored.bytes);
  } else {
    frame.bytes = std::make_shared<ConvertedBytes>(std::move(stored), std::nullopt);
  }
  return frame;
}

Mask deliver_mask(const StoredFrame& stored) {
  const Shape shape = stored.layout.shape;
  const double factor = stored.meaning.factor, offset = stored.meaning.offset;
  Mask mask{shape, std::vector<uint8_t>(shape.pixels())};
  visit_sample(stored.layout.sample, [&]<class T>(T) {
    convert_pixels<T>(stored, 0, mask.values, [=](T value) -> uint8_t {
      return double(as_number(value)) * factor + offset != 0;
    });
  });
  return mask;
}

}  // namespace ringsum::images
