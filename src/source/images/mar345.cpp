// MAR345 image plates: a header, records of the pixels above 65535, and the image in pck form.
#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"
#include "source/images/pck.hpp"

namespace ringsum::images {
namespace {

class Mar345File final : public ImageDecoder {
 public:
  Mar345File(const std::filesystem::path& file, const Content& content) : ImageDecoder(file) {
    const std::string header = read_header(content);
    big_endian_ = header[0] == 0;
    const int64_t columns = word(header, 1), pixels = word(header, 5);
    if (word(header, 3) == 2) fail("spiral MAR345 scans are not supported: transform them first");
    if (columns < 2 || pixels % columns != 0) {
      fail("the MAR345 header states {} pixels in rows of {}", pixels, columns);
    }
    layout_ = {checked_shape(pixels / columns, columns), {SampleType::unsigned_integer, 4}};
    overflows_ = word(header, 2);
    if (overflows_ < 0 || overflows_ > pixels) {
      fail("the MAR345 header states {} overflows in {} pixels", overflows_, pixels);
    }
    describe(ImageFormat::mar345, content, layout_, 1, "pck");
  }

 private:
  static constexpr size_t header_bytes = 4096;

  static std::string read_header(const Content& content) {
    std::string header = content.text(0, header_bytes);
    if (header.size() < header_bytes) fail("the MAR345 header is cut short");
    return header;
  }

  int32_t word(std::string_view words, size_t index) const {
    return number_at<int32_t>(words, 4 * index, big_endian_);
  }

  // `offset` is the end of the overflows, whose last record of eight may be padded.
  PooledBuffer unpack_pixels(const Content& content, size_t offset) const {
    const std::string text = content.text(offset, 4096);
    const size_t start = text.find("CCP4 packed image"), end = text.find('\n', start);
    if (end == text.npos) fail("the MAR345 file is cut short, or its pixels are not in pck form");
    const auto words = split_words(std::string_view(text).substr(start, end - start), " ,:");
    const int version = words.size() > 3 && words[3] == "V2" ? 2 : 1;
    if (std::ssize(words) != 6 + version ||
        Shape{to_count(words.back(), "Y"), to_count(words.end()[-3], "X")} != layout_.shape) {
      fail("the packed image is not {}, as the header states", to_string(layout_.shape));
    }
    // No block is looser than one pixel in five bytes.
    const size_t pixels = layout_.shape.pixels(), size = content.size() - (offset + end + 1);
    const PooledBuffer packed = content.load(offset + end + 1, std::min(size, 5 * pixels + 4096));
    PooledBuffer low(2 * pixels);
    decode_pck(packed.span(), version, layout_.shape.columns,
               {reinterpret_cast<uint16_t*>(low.data()), pixels});
    return low;
  }

  StoredFrame stored_frame(const Content& content, int64_t /*index*/) const override {
    const size_t table_bytes = 8 * overflows_;
    content.require(header_bytes, table_bytes);
    const std::string table = content.text(header_bytes, table_bytes);
    const PooledBuffer low = unpack_pixels(content, header_bytes + table_bytes);
    PooledBuffer pixels(layout_.bytes());
    auto* counts = reinterpret_cast<uint32_t*>(pixels.data());
    std::copy_n(reinterpret_cast<const uint16_t*>(low.data()), layout_.shape.pixels(), counts);
    for (size_t i = 0; i < table.size() / 8; ++i) {
      const int64_t place = word(table, 2 * i);  // from 1
      if (place < 1 || place > layout_.shape.pixels()) fail("an overflow lies outside the image");
      counts[place - 1] = word(table, 2 * i + 1);
    }
    return {layout_, to_frame_bytes(std::move(pixels))};
  }

  std::vector<HeaderValue> stored_values(const Content& content, int64_t /*index*/) const override {
    const std::string header = read_header(content);
    std::vector<HeaderValue> values;
    // After 16 words come lines such as "TIME 60.00" and "COUNTS START 12.1 END 11.5".
    for (const std::string_view line : split_words(std::string_view(header).substr(64), "\r\n")) {
      const auto words = split_words(line, blanks);
      if (words.size() < 2) continue;
      const std::string key(words[0]);
      if (key == "END") break;
      if (const auto value = parse_number(words[1]); value && words.size() == 2) {
        values.push_back({key, *value});
      }
      if (key != "COUNTS" && key != "PHI" && key != "OMEGA" && key != "CENTER") continue;
      for (size_t i = 1; i + 1 < words.size(); i += 2) {
        if (const auto value = parse_number(words[i + 1])) {
          values.push_back({fmt::format("{}_{}", key, words[i]), *value});
        }
      }
    }
    add_wavelength_and_distance(word(header, 8) / 1e6, word(header, 9) / 1e3, values);
    return values;
  }

  Layout layout_;
  bool big_endian_ = false;
  int64_t overflows_ = 0;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_mar345(const std::filesystem::path& file,
                                          const Content& content) {
  return std::make_unique<Mar345File>(file, content);
}

}  // namespace ringsum::images
