// The messages of DECTRIS's Stream V1 and V2, and of Jungfraujoch, in one form.
#pragma once

#include <cmath>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "codec/encoded_frame.hpp"

namespace ringsum::stream {

using Bytes = std::span<const uint8_t>;

constexpr int64_t most_part_bytes = int64_t{1} << 30;  // a 16M's start has 145 MB for each channel
constexpr size_t most_parts = 16;
constexpr int most_nesting = 32;
constexpr int64_t most_cbor_items = int64_t{1} << 22;
constexpr size_t most_entries = 4096;  // of a CBOR map or array that is read, and not passed over
constexpr size_t most_json_bytes = size_t{1} << 20;

class MessageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

enum class Packing : uint8_t { raw, bitshuffle_lz4, bitshuffle_zstd, lz4_chunk, lz4_block };

// An image or a mask. Its bytes lie in the message.
struct Array {
  std::string channel{};  // empty in V1
  Shape shape{};
  PixelType type = PixelType::uint32;
  Packing packing = Packing::raw;
  Bytes bytes{};
  std::string fault{};  // if there is one, only the channel is known
};

// What a start message states. A number that it lacks is 0.
struct Settings {
  int64_t frames = 0;
  std::optional<Shape> shape{};  // as stated, so maybe absurd
  PixelFormat format{};          // its type means nothing
  std::vector<std::string> channels{};
  std::string arm_date{};
  double beam_x = 0, beam_y = 0;                           // pixels
  double pixel_width = 0, pixel_height = 0, distance = 0;  // metres
  double angstroms = 0;
  bool is_tilted = false;
};

struct Message {
  enum class Kind : uint8_t { start, image, end, other };

  Kind kind = Kind::other;
  int64_t series = 0;
  std::string unique_id{};
  bool is_jungfraujoch = false;
  std::vector<Array> arrays{};  // for each channel, a start's mask or an image's pixels

  Settings settings{};  // of a start

  // Of an image.
  int64_t number = 0;
  double start_seconds = NAN;
};

// These throw MessageError. Pixel data are not looked at.
Message decode_message(std::span<const Bytes> parts);
Message decode_v1(std::span<const Bytes> parts);
Message decode_v2(Bytes content);

bool is_usable(Shape shape);

// Bitshuffle-LZ4 and raw pixels stay in the message, which `owner` keeps alive. Throws FrameError.
EncodedFrame frame_of(const Array& array, std::shared_ptr<const void> owner);
// Throws FrameError.
Mask mask_of(const Array& array);

// For the decoders.
void describe_values(Settings& settings, std::string_view detector, double saturation);
Shape usable_shape(int64_t rows, int64_t columns);  // throws MessageError

}  // namespace ringsum::stream
