// Any bytes as a bitshuffle-LZ4 chunk, and as pixels that must survive a round trip.
#include <algorithm>
#include <cstdlib>

#include "codec/bitshuffle.hpp"
#include "codec/byte_order.hpp"
#include "codec/transpose.hpp"
#include "ringsum/error.hpp"

namespace {

using namespace ringsum;

void decode_anything(std::span<const uint8_t> chunk, int width) {
  if (chunk.size() < bitshuffle_header_bytes) return;
  std::vector<uint8_t> pixels(load_big_endian(chunk.data(), 8) % (1 << 20) / width * width);
  try {
    decode_bitshuffle_lz4(chunk, width, pixels);
  } catch (const FrameError&) {
    // Rejecting it is as good as decoding it.
  }
}

void round_trip(std::span<const uint8_t> pixels, int width, size_t block_elements) {
  std::vector<uint8_t> decoded(pixels.size());
  decode_bitshuffle_lz4(encode_bitshuffle_lz4(pixels, width, block_elements), width, decoded);
  if (!std::ranges::equal(pixels, decoded)) std::abort();
}

void compare_with_definition(std::span<const uint8_t> pixels, size_t width) {
  const size_t elements = pixels.size() / width / 8 * 8;
  std::vector<uint8_t> planes(elements * width), expected(elements * width);
  to_bit_planes(pixels.data(), elements, width, planes.data());
  for (size_t i = 0; i < elements; ++i) {
    for (size_t bit = 0; bit < 8 * width; ++bit) {
      expected[(bit * elements + i) / 8] |= (pixels[i * width + bit / 8] >> bit % 8 & 1) << i % 8;
    }
  }
  if (planes != expected) std::abort();
}

}  // namespace

// The first byte is the element's width, less one, and the second the block size in eights.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2) return 0;
  const int width = data[0] % 8 + 1;
  const std::span<const uint8_t> rest(data + 2, size - 2);
  decode_anything(rest, width);
  round_trip(rest.first(rest.size() / width * width), width, data[1] * size_t{8});
  compare_with_definition(rest, width);
  return 0;
}
