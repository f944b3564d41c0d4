// CBF: CIF text, in which each image is a MIME header, a four-byte mark and binary data.
#ifdef RINGSUM_HAVE_MD
#include <md5.h>
#endif

#include <algorithm>

#include "source/images/byte_offset.hpp"
#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"

namespace ringsum::images {
namespace {

constexpr std::string_view data_mark = "\x0c\x1a\x04\xd5";
// More zeros than any writer pads with.
constexpr char zero_run[8192] = {};
constexpr std::string_view lost_bytes{zero_run, sizeof zero_run};

struct Section {
  Layout layout;
  bool compressed = false;
  size_t data_offset = 0;
  size_t data_size = 0;
  Meaning meaning;
  std::string checksum;  // MD5 in hexadecimal; empty if there is none
};

SampleType parse_sample(const Fields& mime) {
  const std::string_view type =
      mime.find("X-Binary-Element-Type").value_or("unsigned 32-bit integer");
  const std::string lowered = lower_case(type);
  const auto words = split_words(lowered, "\" -");  // signed, 32, bit, integer
  if (words.size() < 4 || (words[3] != "integer" && words[3] != "real")) {
    fail("the CBF element type {} is not supported", quote(type));
  }
  SampleType::Kind kind =
      words[0] == "unsigned" ? SampleType::unsigned_integer : SampleType::signed_integer;
  if (words[3] == "real") kind = SampleType::floating;
  const bool big =
      lower_case(mime.find("X-Binary-Element-Byte-Order").value_or("")) == "big_endian";
  return checked_sample(kind, to_count(words[1], "the element's width"), big);
}

bool is_compressed(std::string_view header) {
  const Fields parameters(header, ";\r\n", '=');
  const auto words = split_words(parameters.find("conversions").value_or(""), "\" ");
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

std::string parse_checksum(const Fields& mime) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string_view base64 = mime.find("Content-MD5").value_or("");
  std::string hexadecimal;
  size_t bits = 0;
  int held = 0;
  for (const char letter : base64.substr(0, base64.find('='))) {
    bits = bits << 6 | (digits.find(letter) & 63);
    for (held += 6; held >= 4; held -= 4)
      hexadecimal += "0123456789abcdef"[bits >> (held - 4) & 15];
  }
  return hexadecimal.substr(0, 32);
}

void verify_checksum([[maybe_unused]] std::span<const uint8_t> stored,
                     [[maybe_unused]] std::string_view checksum) {
#ifdef RINGSUM_HAVE_MD
  char found[MD5_DIGEST_STRING_LENGTH];
  if (checksum != MD5Data(stored.data(), stored.size(), found)) {
    fail("the pixels fail the file's own checksum, Content-MD5");
  }
#endif
}

// A file whose end never reached the disk reads as zeros, which decode like any other bytes.
void verify_ending(const Content& content, const Section& section) {
  constexpr size_t most_padding = 4096;
  const std::string tail =
      content.text(section.data_offset + section.data_size - 1, 2 * most_padding);
  if (tail.starts_with('\0') && tail.find("--CIF-BINARY-FORMAT-SECTION--") == tail.npos) {
    fail("the pixels end in zeros and no boundary follows them, so the file is incomplete");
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
    if (section.layout.sample.kind == SampleType::floating) {
      fail("byte-offset compression of floats is not supported");
    }
    section.layout.sample.big_endian = false;  // differences have one byte order only
  }
  section.data_offset = offset + text.size();
  section.data_size = mime.count("X-Binary-Size");
  section.meaning = dectris_meaning(text, section.layout.sample);
  section.checksum = parse_checksum(mime);
#ifndef RINGSUM_HAVE_MD
  if (!section.checksum.empty()) {
    fail("this build cannot read a CBF that has a checksum: install libmd-dev and build again");
  }
#endif
  check_sizes(section, mime);
  return section;
}

class CbfFile final : public ImageDecoder {
 public:
  CbfFile(const std::filesystem::path& file, const Content& content) : ImageDecoder(file) {
    const Section first = parse_section(read_until(content, 0, {data_mark}), 0);
    find_further_sections(content, first);
    flags_invalid_pixels_ = first.meaning.flags_invalid_pixels;
    describe(ImageFormat::cbf, content, first.layout, header_offsets_.size(),
             first.compressed ? "byte offset" : "none", first.meaning);
  }

 private:
  // A section that cannot be parsed is counted, and reports its fault when it is read.
  void find_further_sections(const Content& content, const Section& first) {
    for (size_t offset = first.data_offset + first.data_size;;) {
      const std::string text = read_until(content, offset, {data_mark, lost_bytes});
      const bool is_lost = text.ends_with(lost_bytes) && content.size() - offset > first.data_size;
      if (!is_lost && !text.ends_with(data_mark) && text.find("Content-Type") == text.npos) return;
      header_offsets_.push_back(offset);
      checked_frame_count(std::ssize(header_offsets_));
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
    Section section = parse_section(header(content, index), header_offsets_[index]);
    section.meaning.flags_invalid_pixels |= flags_invalid_pixels_;
    PooledBuffer stored = content.load(section.data_offset, section.data_size);
    if (section.checksum.empty()) {
      verify_ending(content, section);
    } else {
      verify_checksum(stored.span(), section.checksum);
    }
    if (!section.compressed) {
      return {section.layout, to_frame_bytes(std::move(stored)), section.meaning};
    }
    PooledBuffer pixels(section.layout.bytes());
    const auto rest = stored.span().subspan(
        decode_byte_offset(stored.span(), section.layout.sample.bytes, pixels.span()));
    if (std::any_of(rest.begin(), rest.end(), [](uint8_t byte) { return byte != 0; })) {
      fail("{} compressed bytes are left after the last pixel", rest.size());
    }
    return {section.layout, to_frame_bytes(std::move(pixels)), section.meaning};
  }

  std::vector<HeaderValue> stored_values(const Content& content, int64_t index) const override {
    return dectris_values(header(content, index));
  }

  std::vector<size_t> header_offsets_{0};
  bool flags_invalid_pixels_ = false;  // only the first section may name the detector
};

}  // namespace

std::unique_ptr<ImageDecoder> open_cbf(const std::filesystem::path& file, const Content& content) {
  return std::make_unique<CbfFile>(file, content);
}

}  // namespace ringsum::images
