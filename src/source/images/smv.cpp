// SMV, as ADSC detectors write it, and Rigaku's d*TREK: "{ KEY=value; ... }" and then the pixels.
#include "common/limits.hpp"
#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"

namespace ringsum::images {
namespace {

std::string read_smv_header(const Content& content) {
  const std::string start = content.text(0, 128);
  const int64_t size = Fields(start, ";{", '=').count("HEADER_BYTES");
  if (size > limits::header_bytes) {
    fail("a header of {} bytes is past the limit of {}", size, limits::header_bytes);
  }
  std::string header = content.text(0, size);
  if (std::ssize(header) < size) fail("the SMV header is cut short");
  return header;
}

// What follows the brace is padding, which may be left from an older header.
Fields smv_fields(std::string_view header) {
  return {header.substr(0, header.find("\n}")), ";{", '='};
}

SampleType parse_smv_sample(const Fields& fields) {
  struct Type {
    std::string_view dtrek, smv;
    SampleType::Kind kind;
    int bits;
  };
  constexpr Type types[] = {
      {"signed char", "signed_char", SampleType::signed_integer, 8},
      {"unsigned char", "unsigned_char", SampleType::unsigned_integer, 8},
      {"short int", "signed_short", SampleType::signed_integer, 16},
      {"unsigned short int", "unsigned_short", SampleType::unsigned_integer, 16},
      {"unsigned short int", "mad", SampleType::unsigned_integer, 16},
      {"long int", "signed_long", SampleType::signed_integer, 32},
      {"unsigned long int", "unsigned_long", SampleType::unsigned_integer, 32},
      {"float ieee", "float", SampleType::floating, 32},
  };
  const std::string_view stated =
      fields.find("Data_type").value_or(fields.find("TYPE").value_or("unsigned_short"));
  const std::string wanted = lower_case(stated);
  for (const Type& type : types) {
    if (wanted != type.dtrek && wanted != type.smv) continue;
    const std::string order = type.bits == 8 ? "little" : lower_case(fields.text("BYTE_ORDER"));
    if (!order.starts_with("little") && !order.starts_with("big")) {
      fail("the SMV BYTE_ORDER {} is unknown", quote(order));
    }
    return checked_sample(type.kind, type.bits, order.starts_with("big"));
  }
  fail("the SMV pixel type {} is not supported", quote(stated));
}

// R-AXIS stores a count above 32767 divided by a ratio, with the top bit set.
PooledBuffer expand_raxis(const PooledBuffer& stored, bool big_endian, uint32_t ratio) {
  PooledBuffer pixels(2 * stored.size());
  auto* counts = reinterpret_cast<uint32_t*>(pixels.data());
  for (size_t i = 0; i < stored.size() / 2; ++i) {
    const uint8_t* pair = stored.data() + 2 * i;
    const uint32_t word = pair[!big_endian] << 8 | pair[big_endian];
    counts[i] = word & 0x8000 ? (word & 0x7fff) * ratio : word;
  }
  return pixels;
}

// "BRLE", then big-endian words: 15 bits for the length of a run, and the top one set if its pixels
// are good. Null unless the runs cover the image exactly and keep most of it.
std::shared_ptr<const Mask> decode_bitmap(std::string_view bytes, Shape shape) {
  if (!bytes.starts_with("BRLE")) return nullptr;
  Mask mask{shape, {}};
  int64_t good = 0;
  for (size_t at = 4; at + 1 < bytes.size() && std::ssize(mask.values) < shape.pixels(); at += 2) {
    const int word = uint8_t(bytes[at]) << 8 | uint8_t(bytes[at + 1]);
    mask.values.insert(mask.values.end(), word & 0x7fff, word < 0x8000);
    good += std::max(word - 0x8000, 0);
  }
  if (std::ssize(mask.values) != shape.pixels() || 2 * good <= shape.pixels()) return nullptr;
  return std::make_shared<const Mask>(std::move(mask));
}

class SmvFile final : public ImageDecoder {
 public:
  SmvFile(const std::filesystem::path& file, const Content& content) : ImageDecoder(file) {
    const std::string header = read_smv_header(content);
    const Fields fields = smv_fields(header);
    data_offset_ = header.size();
    stored_ = {checked_shape(fields.count("SIZE2"), fields.count("SIZE1")),
               parse_smv_sample(fields)};
    const int64_t axes = fields.count("DIM", 2);
    if (axes != 2 && axes != 3) fail("SMV data of {} dimensions are not supported", axes);
    const int64_t frames = checked_frame_count(axes == 3 ? fields.count("SIZE3") : 1);
    read_compression(fields);
    // Pixels are clipped to this value, so it is itself an overload.
    for (const std::string_view key : {"CCD_IMAGE_SATURATION", "SATURATED_VALUE"}) {
      if (const double full = fields.number(key).value_or(0); full > 1) {
        meaning_.saturation = full - 1;
      }
    }
    meaning_.flags_invalid_pixels = fields.names_dectris_detector();
    // The header of a binned or wider image can be left on other pixels.
    bitmap_offset_ = data_offset_ + frames * stored_.bytes();
    bitmap_bytes_ = fields.count("BitmapSize", 0);
    const size_t end = bitmap_offset_ + bitmap_bytes_;
    if (!content.ends_at(end) && content.size() >= end + std::max<size_t>(stored_.bytes(), 4096)) {
      fail("the file has {} bytes, but its SMV header accounts for {}", content.size(), end);
    }
    describe(ImageFormat::smv, content, layout(), frames, ratio_ ? "R-AXIS" : "none",
             meaning_in(content));
  }

 private:
  void read_compression(const Fields& fields) {
    const std::string scheme = lower_case(fields.find("COMPRESSION").value_or("none"));
    if (scheme != "none") fail("the SMV compression {} is not supported", quote(scheme));
    const double ratio = fields.number("RAXIS_COMPRESSION_RATIO").value_or(0);
    if (ratio < 0 || ratio > 65536 || ratio != static_cast<int>(ratio)) {
      fail("RAXIS_COMPRESSION_RATIO is {}, not a whole number up to 65536", ratio);
    }
    // Wider pixels have been expanded already.
    if (stored_.sample.bytes == 2) ratio_ = static_cast<uint32_t>(ratio);
  }

  // The mask is read anew for each frame, since a series keeps all its decoders.
  Meaning meaning_in(const Content& content) const {
    Meaning meaning = meaning_;
    if (bitmap_bytes_ == 0) return meaning;
    const size_t longest = 6 + 2 * stored_.shape.pixels();
    meaning.mask = decode_bitmap(content.text(bitmap_offset_, std::min(bitmap_bytes_, longest)),
                                 stored_.shape);
    if (meaning.mask) return meaning;
    fail(
        "the d*TREK mask bitmap is damaged, or of an unknown kind; give a mask with --mask, and "
        "name the file as FILE::shape={}x{},dtype={}{}{},offset={},frames={}{}",
        stored_.shape.rows, stored_.shape.columns, stored_.sample.big_endian ? ">" : "",
        "uif"[stored_.sample.kind], stored_.sample.bytes, data_offset_,
        (bitmap_offset_ - data_offset_) / stored_.bytes(),
        ratio_ ? " once its R-AXIS compression is undone" : "");
  }

  Layout layout() const {
    return ratio_ ? Layout{stored_.shape, {SampleType::unsigned_integer, 4}} : stored_;
  }

  StoredFrame stored_frame(const Content& content, int64_t index) const override {
    const size_t size = stored_.bytes(), offset = data_offset_ + index * size;
    if (!ratio_) return {stored_, content.window(offset, size), meaning_in(content)};
    PooledBuffer pixels =
        expand_raxis(content.load(offset, size), stored_.sample.big_endian, ratio_);
    return {layout(), to_frame_bytes(std::move(pixels)), meaning_in(content)};
  }

  std::vector<HeaderValue> stored_values(const Content& content, int64_t /*index*/) const override {
    const std::string header = read_smv_header(content);
    const Fields fields = smv_fields(header);
    std::vector<HeaderValue> values = fields.numbers();
    std::erase_if(values, [](const HeaderValue& value) {
      return value.name == "HEADER_BYTES" || value.name == "DIM" || value.name.starts_with("SIZE");
    });
    // d*TREK lists the number of wavelengths before them.
    const auto word = [&](std::string_view key, size_t position) {
      const auto words = split_words(fields.find(key).value_or(""), blanks);
      return position < words.size() ? parse_number(words[position]) : std::nullopt;
    };
    const auto wavelength = word("WAVELENGTH", 0);
    add_wavelength_and_distance(wavelength ? wavelength : word("SOURCE_WAVELENGTH", 1),
                                word("DISTANCE", 0), values);
    return values;
  }

  Layout stored_;
  Meaning meaning_;
  size_t data_offset_ = 0, bitmap_offset_ = 0, bitmap_bytes_ = 0;
  uint32_t ratio_ = 0;  // of R-AXIS compression; 0 without it
};

}  // namespace

std::unique_ptr<ImageDecoder> open_smv(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<SmvFile>(file, content);
}

}  // namespace ringsum::images
