#include "image/image_output.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <fstream>
#include <type_traits>
#include <utility>

#include "common/text.hpp"
#include "output/sink.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

void append_little_endian(std::string& bytes, uint64_t value, int size) {
  for (int byte = 0; byte < size; ++byte) bytes += char(value >> 8 * byte);
}

// Baseline TIFF 6.0, with the pixels in one strip after it.
std::string tiff_header(Shape shape, int64_t pixel_bytes, bool is_float) {
  constexpr int64_t header_bytes = 256;
  constexpr int of_16_bits = 3, of_32_bits = 4;
  struct Field {
    int tag, type;
    int64_t value;
  };
  const Field fields[] = {{256, of_32_bits, shape.columns},
                          {257, of_32_bits, shape.rows},
                          {258, of_16_bits, 8 * pixel_bytes},
                          {259, of_16_bits, 1},             // no compression
                          {262, of_16_bits, 1},             // 0 is black
                          {273, of_32_bits, header_bytes},  // where the strip starts
                          {277, of_16_bits, 1},             // samples in a pixel
                          {278, of_32_bits, shape.rows},    // in the strip
                          {279, of_32_bits, shape.pixels() * pixel_bytes},
                          {339, of_16_bits, is_float ? 3 : 1}};
  std::string header = "II";
  append_little_endian(header, 42, 2);
  append_little_endian(header, 8, 4);  // where the fields start
  append_little_endian(header, std::size(fields), 2);
  for (const Field& field : fields) {
    append_little_endian(header, field.tag, 2);
    append_little_endian(header, field.type, 2);
    append_little_endian(header, 1, 4);
    append_little_endian(header, field.value, 4);
  }
  header.resize(header_bytes);  // the zeros also say that no image follows
  return header;
}

// Version 1.0.
std::string npy_header(Shape shape, int64_t pixel_bytes, bool is_float) {
  constexpr size_t dictionary_bytes = 118;  // so that the pixels start at 128
  std::string header("\x93NUMPY\x01\x00", 8);
  append_little_endian(header, dictionary_bytes, 2);
  const std::string dictionary =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}, {}), }}",
                  is_float ? "<f" : "|u", pixel_bytes, shape.rows, shape.columns);
  return header + fmt::format("{:{}}\n", dictionary, dictionary_bytes - 1);
}

uLong add_to_checksum(uLong checksum, Bytes bytes) {
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// It follows the pixels, where no reader of either format looks, and covers all before it.
std::string image_trailer(uLong checksum) {
  return fmt::format("ringsum CRC-32 {:08x}\n", checksum);
}

bool is_unchanged_image(const std::filesystem::path& path) {
  std::ifstream stream(path, std::ios::binary | std::ios::ate);
  std::string trailer = image_trailer(0), piece;
  int64_t left = int64_t{stream.tellg()} - std::ssize(trailer);
  if (left < 0) return false;
  stream.seekg(left).read(trailer.data(), std::ssize(trailer));
  if (!trailer.starts_with("ringsum ")) return false;
  uLong checksum = 0;
  for (stream.seekg(0); left > 0; left -= std::ssize(piece)) {
    piece.resize(std::min<int64_t>(left, 1 << 20));
    stream.read(piece.data(), std::ssize(piece));
    checksum = add_to_checksum(checksum, bytes_of(piece));
  }
  return trailer == image_trailer(checksum);
}

}  // namespace

ImageOutput::ImageOutput(std::filesystem::path path, bool overwrite)
    : path_(std::move(path)), overwrite_(overwrite) {
  const std::string extension = lower_case(path_.extension().string());
  is_tiff_ = extension == ".tif" || extension == ".tiff";
  if (!is_tiff_ && extension != ".npy") {
    throw InputError(
        fmt::format("cannot write {}: an image's name ends in .tif or .npy", path_.string()));
  }
  check_writable(path_, IfPresent::overwrite);
  if (!overwrite && std::filesystem::exists(path_)) {
    throw InputError(
        fmt::format("cannot write {}: it exists; --overwrite replaces it", path_.string()));
  }
  lock_.emplace(path_);
  if (std::filesystem::exists(path_) && std::filesystem::file_size(path_) > 0 &&
      !is_unchanged_image(path_)) {
    refuse_to_replace(path_, "it is not an image as ringsum wrote it");
  }
}

template <class T>
void ImageOutput::write_pixels(Shape shape, const std::vector<T>& values) const {
  const std::string header =
      (is_tiff_ ? tiff_header : npy_header)(shape, sizeof(T), std::is_floating_point_v<T>);
  File file = File::draft(path_, Permissions::of(path_));
  file.write(0, bytes_of(header));
  file.write(header.size(), bytes_of(values));
  const uLong checksum = add_to_checksum(add_to_checksum(0, bytes_of(header)), bytes_of(values));
  const std::string trailer = image_trailer(checksum);
  file.write(header.size() + bytes_of(values).size(), bytes_of(trailer));
  file.sync();
  file.publish(overwrite_);
  file.close();
  sync_folder_of(path_);
}

void ImageOutput::write(const Image<double>& image) const {
  if (!is_tiff_) return write_pixels(image.shape, image.values);
  write_pixels(image.shape, std::vector<float>(image.values.begin(), image.values.end()));
}

void ImageOutput::write(const Mask& mask) const { write_pixels(mask.shape, mask.values); }

}  // namespace ringsum
