// Image files (TIFF, CBF, EDF, NumPy) and mask files (those, Fit2D and text), known by content.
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

namespace ringsum {

enum class ImageFormat : uint8_t { tiff, cbf, edf, npy, fit2d_mask, text };

// "TIFF", "CBF", "EDF", "NumPy", "Fit2D mask" or "text".
std::string_view name(ImageFormat format);

// Looks at the first bytes, through gzip if need be. Empty for anything else, HDF5 included.
// `text` is a table of numbers, which suits a mask but is no reason to take a file as a frame.
// Throws InputError if the file cannot be read.
std::optional<ImageFormat> recognise_image(const std::filesystem::path& file);

// A number from a frame's header, such as a counter, a motor or the exposure time.
struct HeaderValue {
  std::string name;
  double value = 0;
};

// What the headers say. Shape, type and compression are those of the first frame.
struct ImageInfo {
  ImageFormat format = ImageFormat::tiff;
  Shape shape;
  PixelType type = PixelType::uint32;  // as delivered: 64-bit pixels become float32
  std::string stored_type;             // such as "float64" or "bool"
  std::string compression;             // "none", "byte offset", "gzip", ...
  int64_t frames = 0;                  // a frame that is promised but cut short counts too
  std::optional<double> saturation;    // each frame's own value is its format's highest_valid
};

// Holds no descriptor and no pixels between calls, so a series may keep many thousands.
// Every method is thread-safe.
class ImageFile {
 public:
  virtual ~ImageFile() = default;

  virtual const ImageInfo& info() const = 0;
  // A `raw` frame of info().shape. Throws FrameError.
  virtual EncodedFrame open_frame(int64_t index) const = 0;
  // Non-zero and NaN pixels mask, judged in the stored type. Throws FrameError.
  virtual Mask read_mask(int64_t index) const = 0;
  virtual std::vector<HeaderValue> header_values(int64_t index) const = 0;
};

// Reads the headers only. Throws FrameError, whose message is the cause without the file's name:
// `missing` if the file cannot be opened, otherwise `damaged`.
std::unique_ptr<ImageFile> open_image_file(const std::filesystem::path& file);

// The only frame of a file. Both throw InputError, naming the file.
Image<float> read_image_file(const std::filesystem::path& file);
Mask read_mask_file(const std::filesystem::path& file);

}  // namespace ringsum
