// CBF: CIF text, in which each image is a MIME header, a four-byte mark and binary data.
#include <algorithm>

#include "source/images/byte_offset.hpp"
#include "source/images/damage.hpp"
#include "source/images/header_text.hpp"
#include "source/images/reader.hpp"

namespace ringsum::images {
namespace {

constexpr std::string_view data_mark = "\x0c\x1a\x04\xd5";

struct Section {
  Layout layout;
  bool compressed = false;
  size_t data_offset = 0;
  size_t data_size = 0;
  std::optional<double> saturation;
};

Sample parse_sample(const Fields& mime) {
  const std::string_view type =
      mime.find("X-Binary-Element-Type").value_or("unsigned 32-bit integer");
  const std::string lowered = lower_case(type);
  const auto words = split(lowered, "\" -");  // signed, 32, bit, integer
  if (words.size() < 4 || (words[3] != "integer" && words[3] != "real")) {
    fail("the CBF element type {} is not supported", quote(type));
  }
  Sample::Kind kind = words[0] == "unsigned" ? Sample::unsigned_integer : Sample::signed_integer;
  if (words[3] == "real") kind = Sample::floating;
  const bool big =
      lower_case(mime.find("X-Binary-Element-Byte-Order").value_or("")) == "big_endian";
  return checked_sample(kind, to_count(words[1], "the element's width"), big);
}

bool is_compressed(std::string_view header) {
  const Fields parameters(header, ";\r\n", '=');
  const auto words = split(parameters.find("conversions").value_or(""), "\" ");
  const std::string scheme = words.empty() ? "x-cbf_none" : lower_case(words[0]);
  if (scheme != "x-cbf_none" && scheme != "x-cbf_byte_offset") {
    fail("the CBF compression {} is not supported, only x-CBF_BYTE_OFFSET", quote(words[0]));
  }
  return scheme != "x-cbf_none";
}

void check_sizes(const Section& section, const Fields& mime) {
  const int64_t pixels = section.layout.shape.pixels();
  const int64_t elements = mime.count("X-Binary-Number-of-Elements", pixels);
  if (elements != pixels) {
    fail("the CBF header states {} elements for an image of {}", elements,
         to_string(section.layout.shape));
  }
  constexpr size_t longest_difference = 1 + 2 + 4 + 8;
  const size_t least = section.compressed ? pixels : section.layout.bytes();
  const size_t most = section.compressed ? pixels * longest_difference : least;
  if (section.data_size < least || section.data_size > most) {
    fail("X-Binary-Size is {}, which does not suit an image of {}", section.data_size,
         to_string(section.layout.shape));
  }
}

// `text` starts at `offset` in the file and runs to the data mark, or to the end of the file.
Section parse_section(std::string_view text, size_t offset) {
  const Fields mime(text, "\r\n", ':');
  if (!text.ends_with(data_mark)) {
    // The file may end in the middle of this very word.
    const std::string_view encoding = mime.find("Content-Transfer-Encoding").value_or("");
    if (std::string_view("binary").starts_with(lower_case(encoding))) {
      fail("the CBF file is cut short before its pixels");
    }
    fail("the CBF transfer encoding {} is not supported, only BINARY", quote(encoding));
  }
  if (mime.count("X-Binary-Size-Third-Dimension", 1) > 1) {
    fail("three-dimensional CBF data are not supported");
  }
  Section section;
  section.layout = {checked_shape(mime.count("X-Binary-Size-Second-Dimension"),
                                  mime.count("X-Binary-Size-Fastest-Dimension")),
                    parse_sample(mime)};
  section.compressed = is_compressed(text);
  if (section.compressed) {
    if (section.layout.sample.kind == Sample::floating) {
      fail("byte-offset compression of floats is not supported");
    }
    section.layout.sample.big_endian = false;  // differences have one byte order only
  }
  section.data_offset = offset + text.size();
  section.data_size = mime.count("X-Binary-Size");
  section.saturation = dectris_saturation(text);
  check_sizes(section, mime);
  return section;
}

class CbfFile final : public Reader {
 public:
  CbfFile(const std::filesystem::path& file, const Content& content) : Reader(file) {
    const Section first = parse_section(read_until(content, 0, {data_mark}), 0);
    find_further_sections(content, first.data_offset + first.data_size);
    describe(ImageFormat::cbf, content, first.layout, header_offsets_.size(),
             first.compressed ? "byte offset" : "none", first.saturation);
  }

 private:
  // A section that cannot be parsed is counted, and reports its fault when it is read.
  void find_further_sections(const Content& content, size_t offset) {
    for (;;) {
      const std::string text = read_until(content, offset, {data_mark});
      if (!text.ends_with(data_mark) && text.find("Content-Type") == text.npos) return;
      header_offsets_.push_back(offset);
      try {
        const Section section = parse_section(text, offset);
        offset = section.data_offset + section.data_size;
      } catch (const FrameError&) {
        return;
      }
    }
  }

  std::string header(const Content& content, int64_t index) const {
    return read_until(content, header_offsets_[index], {data_mark});
  }

  StoredFrame stored_frame(const Content& content, int64_t index) const override {
    const Section section = parse_section(header(content, index), header_offsets_[index]);
    if (!section.compressed) {
      return {section.layout, content.window(section.data_offset, section.data_size),
              section.saturation};
    }
    // Content-MD5 is not checked: that takes twice as long as reading and decoding together.
    const PooledBuffer stored = content.load(section.data_offset, section.data_size);
    PooledBuffer pixels(section.layout.bytes());
    const auto rest = stored.span().subspan(
        decode_byte_offset(stored.span(), section.layout.sample.bytes, pixels.span()));
    if (std::any_of(rest.begin(), rest.end(), [](uint8_t byte) { return byte != 0; })) {
      fail("{} compressed bytes are left after the last pixel", rest.size());
    }
    return {section.layout, to_frame_bytes(std::move(pixels)), section.saturation};
  }

  std::vector<HeaderValue> stored_values(const Content& content, int64_t index) const override {
    return dectris_values(header(content, index));
  }

  std::vector<size_t> header_offsets_{0};
};

}  // namespace

std::unique_ptr<ImageFile> open_cbf(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<CbfFile>(file, content);
}

}  // namespace ringsum::images
