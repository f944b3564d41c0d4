#include "codec/bitshuffle.hpp"

#include <fmt/format.h>
#include <lz4.h>

#include <algorithm>
#include <stdexcept>

#include "codec/byte_order.hpp"
#include "codec/compression.hpp"
#include "codec/transpose.hpp"

namespace ringsum {
namespace {

constexpr size_t length_bytes = 4;

BitshuffleHeader divide(size_t elements, size_t element_bytes, size_t block_elements) {
  if (block_elements == 0) block_elements = std::max<size_t>(8192 / element_bytes / 8 * 8, 128);
  return {.block_elements = block_elements,
          .full_blocks = elements / block_elements,
          .last_block_elements = elements % block_elements / 8 * 8,
          .loose_elements = elements % 8};
}

// Calls visit(first_element, elements) for each block.
template <class Visit>
void for_each_block(const BitshuffleHeader& header, const Visit& visit) {
  const size_t step = header.block_elements;
  for (size_t block = 0; block < header.full_blocks; ++block) visit(block * step, step);
  if (header.last_block_elements > 0) visit(header.full_blocks * step, header.last_block_elements);
}

void decode(std::span<const uint8_t> chunk, size_t element_bytes, std::span<uint8_t> out,
            size_t (*expand)(std::span<const uint8_t>, std::span<uint8_t>)) {
  const BitshuffleHeader header =
      parse_bitshuffle_header(chunk, out.size() / element_bytes, static_cast<int>(element_bytes));
  auto rest = chunk.subspan(bitshuffle_header_bytes);
  std::vector<uint8_t> planes(std::min(header.block_elements * element_bytes, out.size()));
  for_each_block(header, [&](size_t first, size_t elements) {
    const size_t length = load_big_endian(take_bytes(rest, length_bytes).data(), length_bytes);
    const size_t expected = elements * element_bytes;
    const size_t found = expand(take_bytes(rest, length), {planes.data(), expected});
    if (found != expected) {
      throw_damaged(fmt::format("a bitshuffle block holds {} bytes, not {}", found, expected));
    }
    from_bit_planes(planes.data(), elements, element_bytes, &out[first * element_bytes]);
  });
  const size_t loose_bytes = header.loose_elements * element_bytes;
  std::ranges::copy(take_bytes(rest, loose_bytes), out.last(loose_bytes).begin());
}

}  // namespace

BitshuffleHeader parse_bitshuffle_header(std::span<const uint8_t> first_12_bytes, size_t elements,
                                         int element_bytes) {
  const uint8_t* header = take_bytes(first_12_bytes, bitshuffle_header_bytes).data();
  const uint64_t total_bytes = load_big_endian(header, 8);
  const uint64_t block_bytes = load_big_endian(header + 8, 4);
  const size_t width = element_bytes;
  if (total_bytes != elements * width) {
    throw_damaged(fmt::format("the bitshuffle header promises {} bytes, not {}", total_bytes,
                              elements * width));
  }
  if (block_bytes % (8 * width) != 0) {
    throw_damaged(fmt::format("the bitshuffle block size, {} bytes, is not a multiple of 8 pixels",
                              block_bytes));
  }
  return divide(elements, width, block_bytes / width);
}

void decode_bitshuffle_lz4(std::span<const uint8_t> chunk, int element_bytes,
                           std::span<uint8_t> out) {
  decode(chunk, element_bytes, out, expand_lz4_block);
}

void decode_bitshuffle_zstd(std::span<const uint8_t> chunk, int element_bytes,
                            std::span<uint8_t> out) {
  decode(chunk, element_bytes, out, expand_zstd);
}

void decode_bitshuffle_plain(std::span<const uint8_t> chunk, int element_bytes,
                             size_t block_elements, std::span<uint8_t> out) {
  const size_t width = element_bytes;
  if (chunk.size() != out.size() || chunk.size() % width != 0 || block_elements % 8 != 0) {
    throw_damaged("the bitshuffle chunk or its blocks have the wrong size");
  }
  const BitshuffleHeader header = divide(out.size() / width, width, block_elements);
  for_each_block(header, [&](size_t first, size_t elements) {
    from_bit_planes(&chunk[first * width], elements, width, &out[first * width]);
  });
  const size_t loose_bytes = header.loose_elements * width;
  std::ranges::copy(chunk.last(loose_bytes), out.last(loose_bytes).begin());
}

std::vector<uint8_t> encode_bitshuffle_lz4(std::span<const uint8_t> pixels, int element_bytes,
                                           size_t block_elements, int acceleration) {
  const size_t width = element_bytes;
  if (block_elements % 8 != 0 || block_elements * width > LZ4_MAX_INPUT_SIZE) {
    throw std::invalid_argument("a bitshuffle block is a multiple of 8 elements, under 2 GB");
  }
  const BitshuffleHeader header = divide(pixels.size() / width, width, block_elements);
  std::vector<uint8_t> planes(std::min(header.block_elements * width, pixels.size()));
  const int bound = LZ4_compressBound(static_cast<int>(planes.size()));
  std::vector<uint8_t> block(length_bytes + bound);

  std::vector<uint8_t> chunk(bitshuffle_header_bytes);
  chunk.reserve(bitshuffle_header_bytes + (header.full_blocks + 1) * block.size() + 8 * width);
  store_big_endian(pixels.size(), chunk.data(), 8);
  store_big_endian(header.block_elements * width, chunk.data() + 8, 4);
  for_each_block(header, [&](size_t first, size_t elements) {
    to_bit_planes(&pixels[first * width], elements, width, planes.data());
    const int length = LZ4_compress_fast(reinterpret_cast<const char*>(planes.data()),
                                         reinterpret_cast<char*>(&block[length_bytes]),
                                         static_cast<int>(elements * width), bound, acceleration);
    store_big_endian(length, block.data(), length_bytes);
    chunk.insert(chunk.end(), block.data(), block.data() + length_bytes + length);
  });
  const auto loose = pixels.last(header.loose_elements * width);
  chunk.insert(chunk.end(), loose.begin(), loose.end());
  return chunk;
}

}  // namespace ringsum
