// Lets the tests see what the image readers deliver.
//   image_probe frames|mask FILE OUT [SELECTOR]
// prints one "key<TAB>value" line for each fact or fault, and writes pixels to OUT.0, OUT.1, ...
// and their PixelState to OUT.states.0 and so on.
#include <fmt/format.h>

#include <cstring>
#include <fstream>

#include "ringsum/error.hpp"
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

std::vector<PixelState> states_of(const std::vector<uint8_t>& bytes, const PixelFormat& format) {
  std::vector<PixelState> states;
  visit_pixel_type(format.type, [&](auto pixel) {
    for (size_t at = 0; at < bytes.size(); at += sizeof pixel) {
      std::memcpy(&pixel, &bytes[at], sizeof pixel);
      states.push_back(judge_pixel(pixel, format, {}));
    }
  });
  return states;
}

void probe_frames(const ImageFile& image, const std::string& out) {
  for (int64_t index = 0; index < image.info().frames; ++index) {
    try {
      const EncodedFrame frame = image.open_frame(index, {});
      const std::vector<uint8_t> bytes = read_bytes(*frame.bytes);
      save(fmt::format("{}.{}", out, index), bytes);
      save(fmt::format("{}.states.{}", out, index), states_of(bytes, frame.format));
      fmt::print("type.{0}\t{1}\nhighest.{0}\t{2}\n", index, name(frame.format.type),
                 frame.format.highest_valid);
      for (const HeaderValue& value : image.header_values(index)) {
        fmt::print("value.{}.{}\t{}\n", index, value.name, value.value);
      }
    } catch (const FrameError& error) {
      fmt::print("error.{}\t{}\n", index, error.what());
    }
  }
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4 && count != 5) return 2;
  const std::string mode = arguments[1], out = arguments[3];
  const auto image = open_image_file(with_selector(arguments[2], count == 5 ? arguments[4] : ""));
  const ImageInfo& info = image->info();
  fmt::print("format\t{}\nshape\t{}\nframes\t{}\nstored\t{}\ncompression\t{}\n", name(info.format),
             to_string(info.shape), info.frames, info.stored_type, info.compression);
  if (mode == "frames") probe_frames(*image, out);
  if (mode == "mask") {
    save(out + ".0", image->read_mask(0).values);
    fmt::print("type.0\tuint8\n");
  }
  return 0;
} catch (const std::runtime_error& error) {
  std::printf("error\t%s\n", error.what());
  return 0;
}
