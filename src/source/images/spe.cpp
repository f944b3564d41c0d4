// Princeton Instruments' SPE: a binary header and the frames. Version 3 adds a footer of XML.
#include "common/limits.hpp"
#include "source/images/header_text.hpp"
#include "source/images/uniform_file.hpp"

namespace ringsum::images {
namespace {

constexpr size_t spe_header_bytes = 4100;

SampleType spe_sample(int code) {
  switch (code) {
    case 0:
      return {SampleType::floating, 4};
    case 1:
      return {SampleType::signed_integer, 4};
    case 2:
      return {SampleType::signed_integer, 2};
    case 3:
      return {SampleType::unsigned_integer, 2};
    case 5:
      return {SampleType::floating, 8};
    case 6:
      return {SampleType::unsigned_integer, 1};
    case 8:
      return {SampleType::unsigned_integer, 4};
    default:
      fail("the SPE pixel type {} is not supported", code);
  }
}

void expect_one_region(int64_t regions) {
  if (regions > 1) fail("the SPE frames are made of {} regions, which are not one image", regions);
}

// The frames fill the space up to the footer, each followed by its time stamps, if any. So a file
// that is cut short still tells where they are.
void read_spe_footer(const Content& content, uint64_t offset, UniformFrames& frames) {
  const size_t stride = (offset - spe_header_bytes) / frames.count, size = frames.layout.bytes();
  const std::string footer =
      offset < content.size()
          ? content.text(offset, std::min<size_t>(content.size() - offset, limits::header_bytes))
          : "";
  const std::string_view blocks = std::string_view(footer).substr(0, footer.find("</DataFormat>"));
  int64_t regions = 0;
  for (size_t at = 0; (at = blocks.find("type=\"Region\"", at)) != blocks.npos; ++at) ++regions;
  expect_one_region(regions);
  constexpr size_t most_metadata = 1024;
  if (offset < spe_header_bytes || (offset - spe_header_bytes) % frames.count != 0 ||
      stride < size || stride > size + most_metadata) {
    fail("the SPE footer at byte {} does not follow {} frames of {}", offset, frames.count,
         to_string(frames.layout.shape));
  }
  frames.gap = stride - size;
  if (const size_t at = footer.find('>', footer.find("<ExposureTime")); at != footer.npos) {
    const auto milliseconds = parse_number(footer.substr(at + 1, footer.find('<', at) - at - 1));
    if (milliseconds) frames.values.push_back({"Exposure_time", *milliseconds / 1000});
  }
}

}  // namespace

// Not every writer sets WinView's mark.
bool is_spe(const std::filesystem::path& file, std::string_view start) {
  if (start.size() < spe_header_bytes) return false;
  if (number_at<uint32_t>(start, 2996) == 0x01234567) return true;
  return suffix_of(file) == "spe" && start.find('\0') < 1024 && !trim(start).starts_with('{');
}

std::unique_ptr<ImageDecoder> open_spe(const std::filesystem::path& file, const Content& content) {
  const std::string header = content.text(0, spe_header_bytes);
  if (header.size() < spe_header_bytes) fail("the SPE header is cut short");
  UniformFrames frames{
      .layout = {checked_shape(number_at<uint16_t>(header, 656), number_at<uint16_t>(header, 42)),
                 spe_sample(number_at<uint16_t>(header, 108))},
      .count = checked_frame_count(number_at<int32_t>(header, 1446)),
      .offset = spe_header_bytes};
  const float version = number_at<float>(header, 1992);  // 0 if the writer left it out
  const auto footer = number_at<uint64_t>(header, 678);
  if (footer != 0 && (version == 0 || version >= 3)) {
    read_spe_footer(content, footer, frames);
  } else {
    expect_one_region(number_at<int16_t>(header, 1510));
    frames.values.push_back({"Exposure_time", number_at<float>(header, 10)});
  }
  return std::make_unique<UniformFile>(ImageFormat::spe, file, content, std::move(frames));
}

}  // namespace ringsum::images
