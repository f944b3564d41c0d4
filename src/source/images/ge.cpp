// GE flat panels: frames of unsigned pixels after one header, which is ADEPT's, EDF text or blank.
#include "source/images/header_text.hpp"
#include "source/images/uniform_file.hpp"

namespace ringsum::images {
namespace {

// Where the header does not say otherwise.
constexpr size_t ge_header_bytes = 8192;
constexpr Layout ge_panel{{2048, 2048}, {SampleType::unsigned_integer, 2}};

UniformFrames adept_frames(std::string_view header) {
  if (header.size() < 30) fail("the GE header is cut short");
  const auto short_at = [&](size_t offset) { return number_at<uint16_t>(header, offset); };
  return {.layout = {checked_shape(short_at(24), short_at(26)),
                     checked_sample(SampleType::unsigned_integer, short_at(28), false)},
          .count = short_at(22),
          .offset = size_t{number_at<uint32_t>(header, 12)} + number_at<uint32_t>(header, 18)};
}

// The last frame may be cut short.
UniformFrames blank_frames(const Content& content) {
  if (content.size() <= ge_header_bytes) fail("the GE file holds no frames");
  const auto count = int64_t((content.size() - ge_header_bytes - 1) / ge_panel.bytes() + 1);
  return {.layout = ge_panel, .count = count, .offset = ge_header_bytes};
}

Fields ge_fields(std::string_view header) {
  return {header.substr(0, header.find('}')), ";{", '='};
}

// The text describes one frame, and may end before the header does.
UniformFrames edf_frames(const Content& content, std::string_view header) {
  const Fields fields = ge_fields(header);
  UniformFrames frames{.layout = ge_panel, .offset = ge_header_bytes};
  frames.count = checked_frame_count(fields.count("Num_Images"));
  frames.layout.shape = checked_shape(fields.count("Dim_2", 2048), fields.count("Dim_1", 2048));
  const std::string type = lower_case(fields.find("DataType").value_or("unsignedshort"));
  if (!type.starts_with("unsignedshort") && type != "unsigned16") {
    fail("the GE DataType {} is not supported", quote(type));
  }
  frames.layout.sample.big_endian =
      lower_case(fields.find("ByteOrder").value_or("")).starts_with("high");
  const size_t text_end = header.find('\n', header.find('}')) + 1;
  if (text_end > 0 && content.ends_at(text_end + frames.count * frames.layout.bytes())) {
    frames.offset = text_end;
  }
  frames.meaning.dummy = edf_dummy(fields);
  frames.values = fields.numbers();
  std::erase_if(frames.values, [](const HeaderValue& value) {
    return value.name.starts_with("EDF_") || value.name.starts_with("Dim_") || value.name == "Size";
  });
  return frames;
}

bool has_ge_suffix(const std::filesystem::path& file) {
  const std::string suffix = suffix_of(file);
  return suffix.starts_with("ge") && suffix.find_first_not_of("0123456789", 2) == suffix.npos;
}

}  // namespace

// Without the suffix, the file's length must be just that of its frames.
bool is_ge(const std::filesystem::path& file, const Content& content, std::string_view start) {
  if (start.starts_with("ADEPT")) return true;
  const size_t zeros = std::min(start.find_first_not_of('\0'), start.size());
  if (zeros >= 10) {
    return has_ge_suffix(file) || (zeros >= ge_header_bytes && suffix_of(file) != "raw" &&
                                   content.size() > ge_header_bytes &&
                                   content.size() % ge_panel.bytes() == ge_header_bytes);
  }
  if (!trim(start).starts_with('{') || !ge_fields(start).find("Num_Images")) return false;
  if (has_ge_suffix(file)) return true;
  try {
    const UniformFrames frames = edf_frames(content, start);
    const size_t size = frames.layout.bytes();
    return frames.count > 1 && content.ends_at(frames.offset + frames.count * size);
  } catch (const FrameError&) {
    return false;  // it may be a sound EDF file
  }
}

std::unique_ptr<ImageDecoder> open_ge(const std::filesystem::path& file, const Content& content) {
  const std::string header = content.text(0, ge_header_bytes);
  UniformFrames frames = header.starts_with("ADEPT") ? adept_frames(header)
                         : header.starts_with('\0')  ? blank_frames(content)
                                                     : edf_frames(content, header);
  const size_t end = frames.offset + frames.count * frames.layout.bytes();
  if (!content.ends_at(end) && content.size() >= end + frames.layout.bytes()) {
    fail(
        "the GE header states {} frames, but the file holds more; to read them all, name it as "
        "FILE::shape={}x{},dtype={},offset={}",
        frames.count, frames.layout.shape.rows, frames.layout.shape.columns,
        type_name(frames.layout.sample), frames.offset);
  }
  return std::make_unique<UniformFile>(ImageFormat::ge, file, content, std::move(frames));
}

}  // namespace ringsum::images
