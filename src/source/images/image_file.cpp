#include "source/images/image_file.hpp"

#include <algorithm>

#include "source/images/damage.hpp"
#include "source/images/header_text.hpp"
#include "source/images/reader.hpp"

namespace ringsum {
namespace {

using namespace images;
using namespace std::string_view_literals;

constexpr size_t telling_bytes = 4096;

// JSON and ADSC's format open with a brace too.
bool is_edf(std::string_view start) {
  const std::string text = lower_case(trim(start));
  if (!text.starts_with('{') || trim(std::string_view(text).substr(1)).starts_with('"'))
    return false;
  const auto has = [&](std::string_view key) { return text.find(key) != text.npos; };
  return has("dim_1") || has("headerid") || has("edf_");
}

std::optional<ImageFormat> recognise(std::string_view start) {
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (start.starts_with(magic)) return ImageFormat::tiff;
  }
  if (start.starts_with("\x93NUMPY")) return ImageFormat::npy;
  if (start.starts_with("M\0\0\0A\0\0\0S\0\0\0K\0\0\0"sv)) return ImageFormat::fit2d_mask;
  if (lower_case(start.substr(0, 6)) == "###cbf") return ImageFormat::cbf;
  if (is_edf(start)) return ImageFormat::edf;
  if (start.find("--CIF-BINARY-FORMAT-SECTION--") != start.npos) return ImageFormat::cbf;
  if (starts_with_number_row(start)) return ImageFormat::text;
  return std::nullopt;
}

[[noreturn]] void refuse_foreign(std::string_view start) {
  if (start.empty()) fail("the file is empty");
  constexpr std::pair<std::string_view, std::string_view> known[] = {
      {"\x89PNG", "a PNG picture"},
      {"\xff\xd8\xff", "a JPEG picture"},
      {"PK\x03\x04", "a zip or .npz archive"},
      {"\x89HDF", "HDF5"},
      {"{\nHEADER_BYTES", "an ADSC (SMV) image"},
      {"FORMAT :", "a Bruker frame"},
      {"(lp", "a Python pickle, such as a BioXTAS RAW mask"},
      {"version https://git-lfs", "a Git LFS pointer"},
  };
  constexpr std::string_view formats = "TIFF, CBF, EDF, .npy, a Fit2D mask or a table of numbers";
  for (const auto& [magic, what] : known) {
    if (start.starts_with(magic)) fail("the file is {}, not {}", what, formats);
  }
  fail("the file is not {}", formats);
}

// Reads what the user gave as an option, where any fault stops the job.
template <class Read>
auto refusing(const std::filesystem::path& file, Read read) {
  try {
    return read();
  } catch (const FrameError& error) {
    throw InputError(fmt::format("{}: {}", file.string(), error.what()));
  }
}

std::unique_ptr<ImageFile> open_single_image(const std::filesystem::path& file) {
  auto image = open_image_file(file);
  const int64_t frames = image->info().frames;
  if (frames != 1) {
    image->open_frame(frames - 1);  // if damage made the count, say so
    fail("the file holds {} frames, where one image is needed", frames);
  }
  return image;
}

}  // namespace

std::string_view name(ImageFormat format) {
  constexpr std::string_view names[] = {"TIFF", "CBF", "EDF", "NumPy", "Fit2D mask", "text"};
  return names[static_cast<int>(format)];
}

std::optional<ImageFormat> recognise_image(const std::filesystem::path& file) {
  return refusing(file, [&] { return recognise(Content::open(file)->text(0, telling_bytes)); });
}

std::unique_ptr<ImageFile> open_image_file(const std::filesystem::path& file) {
  const auto content = Content::open(file);
  const std::string start = content->text(0, telling_bytes);
  const auto format = recognise(start);
  if (!format) refuse_foreign(start);
  // In the order of ImageFormat.
  constexpr OpenFormat* openers[] = {open_tiff, open_cbf,        open_edf,
                                     open_npy,  open_fit2d_mask, open_text};
  return openers[static_cast<int>(*format)](file, *content);
}

Image<float> read_image_file(const std::filesystem::path& file) {
  return refusing(file, [&] {
    const auto source = open_single_image(file);
    const EncodedFrame frame = source->open_frame(0);
    const Shape shape = source->info().shape;
    Image<float> image{shape, std::vector<float>(shape.pixels())};
    visit_pixel_type(frame.format.type, [&]<class T>(T) {
      std::vector<T> pixels(shape.pixels());
      frame.bytes->read(0, {reinterpret_cast<uint8_t*>(pixels.data()), frame.bytes->size()});
      std::copy(pixels.begin(), pixels.end(), image.values.begin());
    });
    return image;
  });
}

Mask read_mask_file(const std::filesystem::path& file) {
  return refusing(file, [&] { return open_single_image(file)->read_mask(0); });
}

}  // namespace ringsum
