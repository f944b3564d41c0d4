#include "codec/samples.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace ringsum {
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
auto as_pixel(T value) {
  if constexpr (sizeof(T) == 8) {
    return static_cast<float>(value);
  } else {
    return as_number(value);
  }
}

template <class Visitor>
void visit_sample(SampleType sample, Visitor&& visitor) {
  const auto by_width = [&](auto one, auto two, auto four, auto eight) {
    if (sample.bytes == 1) return visitor(one);
    if (sample.bytes == 2) return visitor(two);
    if (sample.bytes == 4) return visitor(four);
    return visitor(eight);
  };
  if (sample.kind == SampleType::floating) return by_width(Half{}, Half{}, float{}, double{});
  if (sample.kind == SampleType::signed_integer) {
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

template <class T, class Convert>
void convert_each(const uint8_t* samples, size_t count, uint8_t* out, Convert convert) {
  for (size_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, samples + i * sizeof(T), sizeof(T));
    const auto result = convert(value);
    std::memcpy(out + i * sizeof result, &result, sizeof result);
  }
}

// Fills `out` with convert(sample) from the `first` sample on, through a piece that stays cached.
template <class T, class Convert>
void convert_samples(const FrameBytes& samples, bool big_endian, size_t first,
                     std::span<uint8_t> out, Convert convert) {
  constexpr size_t result_bytes = sizeof(convert(T{}));
  constexpr size_t piece_samples = (size_t{1} << 16) / sizeof(T);
  const size_t total = out.size() / result_bytes;
  if (samples.data() != nullptr && !big_endian) {
    return convert_each<T>(samples.data() + first * sizeof(T), total, out.data(), convert);
  }
  const PooledBuffer piece(std::min(total, piece_samples) * sizeof(T));
  for (size_t done = 0; done < total; done += piece_samples) {
    const size_t count = std::min(piece_samples, total - done);
    const std::span<uint8_t> stored = piece.span().first(count * sizeof(T));
    samples.read((first + done) * sizeof(T), stored);
    if (big_endian) reverse_bytes(stored, sizeof(T));
    convert_each<T>(stored.data(), count, out.data() + done * result_bytes, convert);
  }
}

// From a stored T to a count, NaN or infinity: see PixelFormat::judged.
template <class T>
auto judge_for(const PixelFormat& format, const PixelRules& rules) {
  // No rule touches a value between these.
  const double low = std::max({format.lowest_valid, rules.valid_from, 0.0});
  const double full = full_scale<decltype(as_number(T{}))>(format);
  const double high =
      format.dummy || rules.dummy
          ? -1
          : std::min({highest_count(format, rules), rules.valid_to, full - 3, 0x1p31});
  return [low, high, &format, &rules](T stored) {
    const auto pixel = as_number(stored);
    const auto value = static_cast<float>(pixel);
    if (const auto number = static_cast<double>(pixel); number >= low && number <= high)
      return value;
    const PixelState state = judge_pixel(pixel, format, rules);
    if (state == PixelState::overload) return infinity;
    return state == PixelState::invalid || std::isinf(value) ? not_a_number : value;
  };
}

bool scales(const Conversion& conversion) {
  return conversion.factor != 1 || conversion.offset != 0;
}

// Whether engines could judge a pixel otherwise after the conversion. A dummy is matched in float32
// in any case, so plain 64-bit frames keep their vectorised conversion.
bool must_judge_first(SampleType type, const Conversion& conversion) {
  if (scales(conversion) || conversion.mask) return true;
  const PixelFormat& format = conversion.format;
  const PixelRules& rules = conversion.rules;
  const bool flags = format.flags_invalid_pixels || rules.flags_invalid_pixels;
  const bool has_limits =
      std::isfinite(format.lowest_valid) || std::isfinite(highest_count(format, rules)) ||
      std::isfinite(rules.valid_from) || std::isfinite(rules.valid_to) || format.bits > 0;
  return type.bytes == 8 && (type.kind == SampleType::unsigned_integer || has_limits ||
                             (flags && type.kind == SampleType::floating));
}

// Converts what is asked for, when it is asked for: no whole frame is written to memory.
class ConvertedBytes final : public FrameBytes {
 public:
  ConvertedBytes(SampleType type, std::shared_ptr<const FrameBytes> samples, Conversion conversion)
      : type_(type),
        samples_(std::move(samples)),
        conversion_(std::move(conversion)),
        judges_(must_judge_first(type, conversion_)),
        width_(judges_ ? sizeof(float) : pixel_bytes(pixel_type_of(type))) {}

  size_t size() const override { return samples_->size() / type_.bytes * width_; }
  size_t held_bytes() const override { return samples_->held_bytes(); }

  void read(size_t offset, std::span<uint8_t> out) const override {
    const size_t skipped = offset % width_;
    if (skipped == 0 && out.size() % width_ == 0) return read_pixels(offset / width_, out);
    const PooledBuffer whole_pixels((skipped + out.size() + width_ - 1) / width_ * width_);
    read_pixels(offset / width_, whole_pixels.span());
    std::copy_n(whole_pixels.data() + skipped, out.size(), out.data());
  }

 private:
  template <class T>
  void convert(size_t first, std::span<uint8_t> out) const {
    const auto with = [&](auto each) {
      convert_samples<T>(*samples_, type_.big_endian, first, out, each);
    };
    if (!judges_) return with([](T value) { return as_pixel(value); });
    const auto judge = judge_for<T>(conversion_.format, conversion_.rules);
    if (!scales(conversion_)) return with(judge);
    with([&](T value) {
      if (const float judged = judge(value); !std::isfinite(judged)) return judged;
      const auto count = float(double(as_number(value)) * conversion_.factor + conversion_.offset);
      // The programs that write an EDF offset look for their dummy after adding it.
      const std::optional<Dummy>& dummy = conversion_.format.dummy;
      return dummy && dummy->matches(count) ? not_a_number : count;
    });
  }

  void read_pixels(size_t first, std::span<uint8_t> out) const {
    visit_sample(type_, [&]<class T>(T) { convert<T>(first, out); });
    if (!conversion_.mask) return;
    const uint8_t* masked = conversion_.mask.get() + first;
    for (size_t i = 0; i < out.size() / sizeof(float); ++i) {
      if (masked[i] != 0) std::memcpy(&out[i * sizeof(float)], &not_a_number, sizeof(float));
    }
  }

  SampleType type_;
  std::shared_ptr<const FrameBytes> samples_;
  Conversion conversion_;
  bool judges_;
  size_t width_;
};

}  // namespace

std::string type_name(SampleType type) {
  if (type.kind == SampleType::boolean) return "bool";
  constexpr const char* kinds[] = {"uint", "int", "float"};
  return kinds[type.kind] + std::to_string(8 * type.bytes);
}

PixelType pixel_type_of(SampleType type) {
  if (type.kind == SampleType::floating || type.bytes == 8) return PixelType::float32;
  const bool is_signed = type.kind == SampleType::signed_integer;
  if (type.bytes == 1) return is_signed ? PixelType::int8 : PixelType::uint8;
  if (type.bytes == 2) return is_signed ? PixelType::int16 : PixelType::uint16;
  return is_signed ? PixelType::int32 : PixelType::uint32;
}

bool is_pixel_type(SampleType type) {
  return !type.big_endian && type.bytes == pixel_bytes(pixel_type_of(type));
}

EncodedFrame frame_of_samples(SampleType type, std::shared_ptr<const FrameBytes> samples,
                              Conversion conversion) {
  PixelFormat format = conversion.format;
  format.type = pixel_type_of(type);
  if (must_judge_first(type, conversion)) format = {.type = PixelType::float32, .judged = true};
  if (format.judged || !is_pixel_type(type)) {
    samples = std::make_shared<ConvertedBytes>(type, std::move(samples), std::move(conversion));
  }
  return {Encoding::raw, format, std::move(samples)};
}

PooledBuffer to_valid_floats(const uint8_t* pixels, int64_t count, const PixelFormat& format,
                             const PixelRules& rules) {
  PooledBuffer floats(count * sizeof(float));
  visit_pixel_type(format.type, [&]<class T>(T) {
    convert_each<T>(pixels, count, floats.data(), judge_for<T>(format, rules));
  });
  return floats;
}

std::vector<double> samples_as_doubles(SampleType type, const FrameBytes& samples) {
  std::vector<double> values(samples.size() / type.bytes);
  const std::span out(reinterpret_cast<uint8_t*>(values.data()), values.size() * sizeof(double));
  visit_sample(type, [&]<class T>(T) {
    convert_samples<T>(samples, type.big_endian, 0, out,
                       [](T value) { return double(as_number(value)); });
  });
  return values;
}

std::vector<uint8_t> nonzero_samples(SampleType type, const FrameBytes& samples, double factor,
                                     double offset) {
  std::vector<uint8_t> marks(samples.size() / type.bytes);
  visit_sample(type, [&]<class T>(T) {
    convert_samples<T>(samples, type.big_endian, 0, marks, [=](T value) -> uint8_t {
      return double(as_number(value)) * factor + offset != 0;
    });
  });
  return marks;
}

}  // namespace ringsum
