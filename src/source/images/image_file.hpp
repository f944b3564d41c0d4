// Image and mask files other than HDF5. A selector is what follows "::" in the file's name: a raw
// layout, block=image or block=error for EDF, or a slice.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "common/image.hpp"
#include "common/input_name.hpp"

namespace ringsum {

enum class ImageFormat : uint8_t {
  tiff,
  cbf,
  edf,
  npy,
  smv,
  mar345,
  ge,
  bruker,
  spe,
  empad,
  raw,
  fit2d_mask,
  text
};

// "TIFF", "NumPy", "Fit2D mask" and so on.
std::string_view name(ImageFormat format);

// Looks at the first bytes, through gzip if need be, and at the name where they say nothing. Empty
// for anything else, HDF5 included. `text` is a table of numbers, which suits a mask but is no
// reason to take a file as a frame. Throws InputError if the file cannot be read.
std::optional<ImageFormat> recognise_image(const InputName& name);
// For a file that is not recognised: what it is, if that is known, and what to do.
std::string why_not_image(const std::filesystem::path& file);
// Whether it has the suffix of a format that holds frames.
bool is_named_like_image(const std::filesystem::path& file);

// A number from a frame's header, such as a counter, a motor or the exposure time. Formats other
// than EDF use the names of DECTRIS for Wavelength (angstrom) and Detector_distance (metres).
struct HeaderValue {
  std::string name;
  double value = 0;
  std::string list{};  // "counter" or "motor", for an entry of one of SPEC's lists
};

// What the headers say. All but the counts are those of the first frame.
struct ImageInfo {
  ImageFormat format = ImageFormat::tiff;
  Shape shape;
  PixelType type = PixelType::uint32;  // as delivered: 64-bit and scaled pixels become float32
  std::string stored_type;             // such as "float64" or "bool"
  std::string compression;             // "none", "byte offset", "gzip", ...
  int64_t frames = 0;                  // a frame that is promised but cut short counts too
  SlicedImages selected;               // which of the file's frames they are
  std::optional<double> saturation;    // each frame's own value is its format's highest_valid
  // EDF's raster configuration or TIFF's orientation. Rows come as stored, whatever it is, since
  // pyFAI calibrates them so. One geometry therefore serves only frames that agree in it.
  int64_t raster = 1;
  bool has_error_blocks = false;  // beside its images, and no selector has chosen between them
};

// Holds no descriptor and no pixels between calls, so a series may keep many thousands. Its frames
// are damaged once the file has changed other than by growing. Every method is thread-safe.
class ImageFile {
 public:
  virtual ~ImageFile() = default;

  virtual const ImageInfo& info() const = 0;
  // A `raw` frame of info().shape. `rules` serve where a conversion would hide the stored values.
  // Throws FrameError.
  virtual EncodedFrame open_frame(int64_t index, const PixelRules& rules) const = 0;
  // Non-zero and NaN pixels mask, judged in the stored type. Throws FrameError.
  virtual Mask read_mask(int64_t index) const = 0;
  virtual std::vector<HeaderValue> header_values(int64_t index) const = 0;
};

// Counting the frames of a packed file means unpacking it, which the last two spare.
enum class ImageUse : uint8_t {
  series,         // kept for long, so it holds nothing
  pixels,         // holds the unpacked file, for a frame that is opened next
  header_values,  // the frames are counted by the size that a gzip file states, which may be short
};

// Reads the headers only. Throws FrameError, whose message is the cause without the file's name:
// `missing` if the file cannot be opened, otherwise `damaged`.
std::unique_ptr<ImageFile> open_image_file(const InputName& name, ImageUse use = ImageUse::series);

}  // namespace ringsum
