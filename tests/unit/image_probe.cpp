// Lets tests/test_images.py see what the image readers deliver.
//   image_probe frames|mask|image FILE OUT
// prints one "key<TAB>value" line for each fact or fault, and writes pixels to OUT.0, OUT.1, ...
#include <fmt/core.h>

#include <fstream>

#include "common/error.hpp"
#include "source/images/image_file.hpp"

namespace {

using namespace ringsum;

template <class T>
void save(const std::string& file, const std::vector<T>& values) {
  std::ofstream(file, std::ios::binary)
      .write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
}

// In two pieces that split a pixel, as nothing forbids an engine to.
std::vector<uint8_t> read_bytes(const FrameBytes& source) {
  std::vector<uint8_t> bytes(source.size());
  const size_t cut = bytes.size() / 2 | 1;
  source.read(cut, std::span(bytes).subspan(cut));
  source.read(0, std::span(bytes).first(cut));
  return bytes;
}

void probe_frames(const std::string& file, const std::string& out) {
  const auto image = open_image_file(file);
  const ImageInfo& info = image->info();
  fmt::print("format\t{}\nshape\t{}\nframes\t{}\nstored\t{}\ncompression\t{}\n", name(info.format),
             to_string(info.shape), info.frames, info.stored_type, info.compression);
  for (int64_t index = 0; index < info.frames; ++index) {
    try {
      const EncodedFrame frame = image->open_frame(index);
      save(fmt::format("{}.{}", out, index), read_bytes(*frame.bytes));
      fmt::print("type.{0}\t{1}\nhighest.{0}\t{2}\n", index, name(frame.format.type),
                 frame.format.highest_valid);
      for (const HeaderValue& value : image->header_values(index)) {
        fmt::print("value.{}.{}\t{}\n", index, value.name, value.value);
      }
    } catch (const FrameError& error) {
      fmt::print("error.{}\t{}\n", index, error.what());
    }
  }
}

template <class T>
void report(const Image<T>& image, std::string_view type, const std::string& out) {
  save(out + ".0", image.values);
  fmt::print("shape\t{}\nframes\t1\ntype.0\t{}\n", to_string(image.shape), type);
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) return 2;
  const std::string mode = arguments[1], file = arguments[2], out = arguments[3];
  if (mode == "frames") probe_frames(file, out);
  if (mode == "mask") report(read_mask_file(file), "uint8", out);
  if (mode == "image") report(read_image_file(file), "float32", out);
  return 0;
} catch (const std::runtime_error& error) {
  std::printf("error\t%s\n", error.what());
  return 0;
}
