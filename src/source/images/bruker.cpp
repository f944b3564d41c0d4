// Bruker frames: lines of 80 characters, the pixels, and tables of those that did not fit.
#include <cstring>

#include "common/limits.hpp"
#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"

namespace ringsum::images {
namespace {

struct BrukerHeader {
  std::string lines;  // with the line breaks that the file lacks
  size_t bytes = 0;

  Fields fields() const { return {lines, "\n", ':'}; }
};

int64_t whole_number(const Fields& fields, std::string_view key, size_t position = 0,
                     std::optional<int64_t> fallback = std::nullopt) {
  const std::optional<double> value = fields.number(key, position);
  if (!value && fallback) return *fallback;
  if (!value || std::abs(*value) > 2e9 || *value != std::floor(*value)) {
    fail("the Bruker header's {} is {}", key, quote(fields.text(key)));
  }
  return static_cast<int64_t>(*value);
}

BrukerHeader read_bruker_header(const Content& content) {
  constexpr size_t line_bytes = 80, block_bytes = 512;
  const auto read = [&](size_t bytes) {
    const std::string text = content.text(0, bytes);
    if (text.size() < bytes) fail("the Bruker header is cut short");
    BrukerHeader header{.lines = "", .bytes = bytes};
    for (size_t at = 0; at < bytes; at += line_bytes) {
      header.lines.append(text, at, line_bytes).push_back('\n');
    }
    return header;
  };
  const int64_t blocks = whole_number(read(5 * block_bytes).fields(), "HDRBLKS", 0, 5);
  if (blocks < 5 || blocks * int64_t{block_bytes} > limits::header_bytes) {
    fail("a Bruker header of {} blocks is too short, or past the limit", blocks);
  }
  return read(blocks * block_bytes);
}

// Bytes and 16-bit words are unsigned unless `is_signed`.
std::vector<int32_t> read_integers(const Content& content, size_t offset, size_t count,
                                   size_t width, bool is_signed = false) {
  if (count == 0) return {};
  const PooledBuffer stored = content.load(offset, count * width);
  std::vector<int32_t> values(count);
  const auto widen = [&]<class T>(T) {
    std::copy_n(reinterpret_cast<const T*>(stored.data()), count, values.begin());
  };
  if (width == 1) is_signed ? widen(int8_t{}) : widen(uint8_t{});
  if (width == 2) is_signed ? widen(int16_t{}) : widen(uint16_t{});
  if (width == 4) widen(int32_t{});
  return values;
}

size_t pixel_width(const Fields& fields, size_t position) {
  const int64_t width = whole_number(fields, "NPIXELB", position);
  if (width != 1 && width != 2 && width != 4) fail("{}-byte Bruker pixels are unknown", width);
  return width;
}

// Format 86: each entry is text, nine digits of count and seven of place. fabio writes the table
// but may state no entries, so it goes on for as long as they point at a full pixel.
void apply_text_table(const Content& content, size_t offset, const Fields& fields,
                      std::vector<int32_t>& pixels) {
  const size_t stated = std::max<int64_t>(whole_number(fields, "NOVERFL", 0, 0), 0);
  content.require(offset, 16 * stated);
  const auto full = static_cast<int32_t>((uint64_t{1} << 8 * pixel_width(fields, 0)) - 1);
  const std::string table =
      content.text(offset, std::min(content.size() - offset, 16 * pixels.size()));
  for (size_t entry = 0; entry < table.size() / 16; ++entry) {
    const std::string_view text = std::string_view(table).substr(16 * entry, 16);
    const double count = parse_number(trim(text.substr(0, 9))).value_or(-1);
    const double place = parse_number(trim(text.substr(9))).value_or(-1);
    const bool is_sound = count >= 0 && count < 1e9 && place >= 0 && place < double(pixels.size());
    if (entry >= stated && !(is_sound && pixels[size_t(place)] == full)) return;
    if (!is_sound) fail("the overflow {} is no count at a place in the image", quote(text));
    pixels[size_t(place)] = static_cast<int32_t>(count);
  }
}

// Gives the pixels that hold `mark` the table's values in turn, and adds `baseline` to the others.
void substitute(const std::vector<int32_t>& table, int32_t mark, uint32_t baseline,
                std::vector<int32_t>& pixels) {
  const auto marked = static_cast<size_t>(std::ranges::count(pixels, mark));
  if (!table.empty() && marked != table.size()) {
    fail("{} pixels hold {}, but their table has {} entries", marked, mark, table.size());
  }
  auto next = table.begin();
  for (int32_t& pixel : pixels) {
    pixel = pixel == mark && !table.empty() ? *next++ : static_cast<int32_t>(pixel + baseline);
  }
}

// Format 100: tables of underflows, of 16-bit and of 32-bit overflows, each padded to 16 bytes.
// -1 underflows means that no baseline was subtracted.
void apply_binary_tables(const Content& content, size_t offset, const Fields& fields,
                         std::vector<int32_t>& pixels) {
  const auto read_table = [&](size_t number) {
    const size_t count = std::max<int64_t>(whole_number(fields, "NOVERFL", number, 0), 0);
    if (count > pixels.size()) fail("the Bruker header states more overflows than pixels");
    const size_t width = number == 0 && count > 0 ? pixel_width(fields, 1) : 2 * number;
    std::vector<int32_t> table = read_integers(content, offset, count, width, number == 0);
    offset += (count * width + 15) / 16 * 16;
    return table;
  };
  const std::vector<int32_t> underflows = read_table(0), words = read_table(1),
                             longs = read_table(2);
  const size_t width = pixel_width(fields, 0);
  // No overflow is zero.
  if (std::ranges::count(words, 0) + std::ranges::count(longs, 0) > 0) {
    fail("the table of overflows holds zeros, so the file is incomplete");
  }
  if (width == 1 && !words.empty()) substitute(words, 255, 0, pixels);
  if (width <= 2 && !longs.empty()) substitute(longs, 65535, 0, pixels);
  if (whole_number(fields, "NOVERFL") < 0) return;
  substitute(underflows, 0, whole_number(fields, "NEXP", 2, 0), pixels);
}

Meaning bruker_meaning(const Fields& fields) {
  Meaning meaning;
  meaning.factor = fields.number("LINEAR", 0).value_or(1);
  meaning.offset = fields.number("LINEAR", 1).value_or(0);
  if (meaning.factor == 0) meaning.factor = 1;  // not filled in
  // The full scale of one readout, of which a frame may add several.
  const double full = fields.number("CCDPARM", 4).value_or(0);
  if (full > 0 && !meaning.is_scaled()) {
    meaning.saturation = full * std::max(1.0, fields.number("NEXP").value_or(1));
  }
  return meaning;
}

class BrukerFile final : public ImageDecoder {
 public:
  BrukerFile(const std::filesystem::path& file, const Content& content) : ImageDecoder(file) {
    const BrukerHeader header = read_bruker_header(content);
    const Fields fields = header.fields();
    format_ = whole_number(fields, "FORMAT");
    if (format_ != 86 && format_ != 100) fail("Bruker format {} is not supported", format_);
    if (whole_number(fields, "WORDORD", 0, 0) != 0 || whole_number(fields, "LONGORD", 0, 0) != 0) {
      fail("big-endian Bruker frames are not supported");
    }
    const bool is_unsigned = pixel_width(fields, 0) == 4 && format_ == 86;
    layout_ = {checked_shape(whole_number(fields, "NROWS"), whole_number(fields, "NCOLS")),
               {is_unsigned ? SampleType::unsigned_integer : SampleType::signed_integer, 4}};
    describe(ImageFormat::bruker, content, layout_, 1, "overflow tables", bruker_meaning(fields));
  }

 private:
  StoredFrame stored_frame(const Content& content, int64_t /*index*/) const override {
    const BrukerHeader header = read_bruker_header(content);
    const Fields fields = header.fields();
    const size_t width = pixel_width(fields, 0), count = layout_.shape.pixels();
    std::vector<int32_t> counts = read_integers(content, header.bytes, count, width);
    const auto apply_tables = format_ == 86 ? apply_text_table : apply_binary_tables;
    apply_tables(content, header.bytes + count * width, fields, counts);
    PooledBuffer pixels(layout_.bytes());
    std::memcpy(pixels.data(), counts.data(), pixels.size());
    return {layout_, to_frame_bytes(std::move(pixels)), bruker_meaning(fields)};
  }

  // Of an entry that lists several numbers, the first.
  std::vector<HeaderValue> stored_values(const Content& content, int64_t /*index*/) const override {
    const BrukerHeader header = read_bruker_header(content);
    const Fields fields = header.fields();
    const auto first = [&](std::string_view key) {
      const auto words = split_words(fields.find(key).value_or(""), blanks);
      return words.empty() ? std::nullopt : parse_number(words[0]);
    };
    std::vector<HeaderValue> values;
    for (const char* key : {"CUMULAT", "ELAPSDR", "ELAPSDA", "NCOUNTS", "NUMBER", "START",
                            "INCREME", "RANGE", "SOURCEK", "SOURCEM", "WAVELEN", "DISTANC"}) {
      if (const auto value = first(key)) values.push_back({key, *value});
    }
    if (const auto angle = first("ANGLES")) values.push_back({"Detector_2theta", *angle});
    add_wavelength_and_distance(first("WAVELEN"), 10 * first("DISTANC").value_or(0), values);  // cm
    return values;
  }

  Layout layout_;
  int64_t format_ = 0;
};

}  // namespace

std::unique_ptr<ImageDecoder> open_bruker(const std::filesystem::path& file,
                                          const Content& content) {
  return std::make_unique<BrukerFile>(file, content);
}

}  // namespace ringsum::images
