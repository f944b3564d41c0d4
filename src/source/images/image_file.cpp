#include "source/images/image_file.hpp"

#include <algorithm>

#include "source/images/decoder.hpp"
#include "source/images/header_text.hpp"

namespace ringsum {
namespace {

using namespace images;
using namespace std::string_view_literals;

constexpr size_t telling_bytes = 8192;

struct Format {
  std::string_view name;
  OpenFormat* open;
};

// In the order of ImageFormat.
constexpr Format formats[] = {
    {"TIFF", open_tiff},   {"CBF", open_cbf},       {"EDF", open_edf},
    {"NumPy", open_npy},   {"SMV", open_smv},       {"MAR345", open_mar345},
    {"GE", open_ge},       {"Bruker", open_bruker}, {"SPE", open_spe},
    {"EMPAD", open_empad}, {"raw", nullptr},        {"Fit2D mask", open_fit2d_mask},
    {"text", open_text}};

// SMV, EDF and JSON all open with a brace.
std::optional<ImageFormat> recognise_braces(std::string_view start) {
  if (!trim(start).starts_with('{')) return std::nullopt;
  const std::string text = lower_case(trim(trim(start).substr(1)));
  if (text.starts_with('"')) return std::nullopt;
  if (text.starts_with("header_bytes") && text.find("dim_1") == text.npos) return ImageFormat::smv;
  for (const std::string_view key : {"dim_1", "headerid", "edf_"}) {
    if (text.find(key) != text.npos) return ImageFormat::edf;
  }
  return std::nullopt;
}

std::optional<ImageFormat> recognise(const std::filesystem::path& file, const Content& content) {
  const std::string start = content.text(0, telling_bytes);
  if (start.empty()) return std::nullopt;
  constexpr std::pair<std::string_view, ImageFormat> magic_numbers[] = {
      {"II*\0"sv, ImageFormat::tiff},
      {"MM\0*"sv, ImageFormat::tiff},
      {"II+\0"sv, ImageFormat::tiff},
      {"MM\0+"sv, ImageFormat::tiff},
      {"\x93NUMPY", ImageFormat::npy},
      {"M\0\0\0A\0\0\0S\0\0\0K\0\0\0"sv, ImageFormat::fit2d_mask},
      {"FORMAT :", ImageFormat::bruker},
  };
  for (const auto& [magic, format] : magic_numbers) {
    if (start.starts_with(magic)) return format;
  }
  if (lower_case(start.substr(0, 6)) == "###cbf") return ImageFormat::cbf;
  if ((start.starts_with("\xd2\x04\0\0"sv) || start.starts_with("\0\0\x04\xd2"sv)) &&
      (start.find("mar research") != start.npos || suffix_of(file).starts_with("mar"))) {
    return ImageFormat::mar345;
  }
  if (is_spe(file, start)) return ImageFormat::spe;
  if (is_empad(file)) return ImageFormat::empad;
  if (is_ge(file, content, start)) return ImageFormat::ge;
  if (const auto format = recognise_braces(start)) return format;
  if (start.find("--CIF-BINARY-FORMAT-SECTION--") != start.npos) return ImageFormat::cbf;
  if (starts_with_number_row(start)) return ImageFormat::text;
  return std::nullopt;
}

std::string describe_foreign(const std::filesystem::path& file, const Content& content) {
  const std::string start = content.text(0, 8 * telling_bytes);
  if (start.empty()) return "the file is empty";
  constexpr std::pair<std::string_view, std::string_view> known[] = {
      {"\x89PNG", "a PNG picture"},
      {"\xff\xd8\xff", "a JPEG picture"},
      {"PK\x03\x04", "a zip or .npz archive"},
      {"\x89HDF", "HDF5"},
      {"(lp", "a Python pickle, such as a BioXTAS RAW mask"},
      {"version https://git-lfs", "a Git LFS pointer"},
  };
  constexpr std::string_view names =
      "TIFF, CBF, EDF, NumPy, SMV, MAR345, GE, Bruker, SPE, EMPAD, a Fit2D mask or a table of "
      "numbers";
  for (const auto& [magic, what] : known) {
    if (start.starts_with(magic) && suffix_of(file) != "raw") {
      return fmt::format("the file is {}, not {}", what, names);
    }
  }
  if (std::string cause = why_not_table(start); !cause.empty()) return cause;
  return fmt::format(
      "the file is not HDF5, {}; if it holds frames without a header, name it as "
      "FILE::shape=ROWSxCOLUMNS,dtype=TYPE",
      names);
}

bool is_raw_layout(std::string_view path) {
  return path.find('=') != path.npos && !path.starts_with("block=") && !path.starts_with('/');
}

// Where silx shows the frames of an image file.
bool is_silx_path(std::string_view path) {
  return path.starts_with("/scan_0/") && path.ends_with("/data");
}

// Pixels without a header may begin as a packed file does, so there the name decides.
std::shared_ptr<const Content> open_content(const std::filesystem::path& file, bool has_layout,
                                            ImageUse use = ImageUse::series) {
  const std::string last = lower_case(file.extension().native());
  return Content::open(file, last == ".gz" || last == ".bz2" || (!has_layout && last != ".raw"),
                       nullptr, use == ImageUse::header_values);
}

std::unique_ptr<ImageDecoder> open_decoder(const std::filesystem::path& file,
                                           const Content& content, std::string_view path) {
  if (is_raw_layout(path)) return open_raw(file, content, path);
  const auto format = recognise(file, content);
  if (!format) fail("{}", describe_foreign(file, content));
  if (path.empty() || is_silx_path(path)) {
    return formats[static_cast<int>(*format)].open(file, content);
  }
  if (format == ImageFormat::edf && path == "block=image") return open_edf_images(file, content);
  if (format == ImageFormat::edf && path == "block=error") return open_edf_errors(file, content);
  fail("the file is not an HDF5 file, so it has no {}", path);
}

template <class Read>
auto naming_the_file(const std::filesystem::path& file, Read read) {
  try {
    return read();
  } catch (const FrameError& error) {
    throw InputError(fmt::format("{}: {}", file.string(), error.what()));
  }
}

}  // namespace

std::string images::suffix_of(const std::filesystem::path& file) {
  const std::string last = lower_case(file.extension().native());
  const std::string suffix =
      last == ".gz" || last == ".bz2" ? lower_case(file.stem().extension().native()) : last;
  return suffix.substr(!suffix.empty());
}

std::string_view name(ImageFormat format) { return formats[static_cast<int>(format)].name; }

std::optional<ImageFormat> recognise_image(const InputName& name) {
  const std::filesystem::path& file = name.file;
  if (is_raw_layout(name.path)) return ImageFormat::raw;
  return naming_the_file(file, [&] { return recognise(file, *open_content(file, false)); });
}

std::string why_not_image(const std::filesystem::path& file) {
  return naming_the_file(file, [&] { return describe_foreign(file, *open_content(file, false)); });
}

bool is_named_like_image(const std::filesystem::path& file) {
  constexpr std::string_view suffixes[] = {"tif", "tiff", "mccd", "cbf",  "edf",  "npy", "img",
                                           "smv", "mar",  "ge",   "sfrm", "gfrm", "spe", "raw"};
  std::string suffix = suffix_of(file);
  suffix.erase(suffix.find_last_not_of("0123456789") + 1);  // mar2300, ge2
  return std::ranges::find(suffixes, suffix) != std::end(suffixes);
}

std::unique_ptr<ImageFile> open_image_file(const InputName& name, ImageUse use) {
  const auto content = open_content(name.file, is_raw_layout(name.path), use);
  std::unique_ptr<ImageDecoder> decoder = open_decoder(name.file, *content, name.path);
  if (!name.slice.empty()) decoder->select(name.slice);
  if (use == ImageUse::pixels) decoder->hold(content);
  return decoder;
}

}  // namespace ringsum
