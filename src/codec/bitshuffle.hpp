// Chunks of HDF5 filter 32008, bitshuffle.
//
// A compressed chunk is a 12-byte header and then blocks, each a big-endian 4-byte length and that
// many bytes, which expand to the block's bit planes. The last block may be shorter, rounded down
// to a multiple of 8 elements; the up to 7 elements left over follow it as they are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace ringsum {

constexpr size_t bitshuffle_header_bytes = 12;

struct BitshuffleHeader {
  size_t block_elements = 0;       // a positive multiple of 8, which may exceed the chunk's size
  size_t full_blocks = 0;          // of block_elements each
  size_t last_block_elements = 0;  // in one more block; a multiple of 8, and 0 if there is none
  size_t loose_elements = 0;       // below 8
};

// The decoders throw FrameError. `out` has the size that the chunk must expand to.
BitshuffleHeader parse_bitshuffle_header(std::span<const uint8_t> first_12_bytes, size_t elements,
                                         int element_bytes);
void decode_bitshuffle_lz4(std::span<const uint8_t> chunk, int element_bytes,
                           std::span<uint8_t> out);
void decode_bitshuffle_zstd(std::span<const uint8_t> chunk, int element_bytes,
                            std::span<uint8_t> out);
// Without compression there is no header and there are no lengths.
void decode_bitshuffle_plain(std::span<const uint8_t> chunk, int element_bytes,
                             size_t block_elements, std::span<uint8_t> out);

// `block_elements` is a multiple of 8; 0 means the filter's default, 8 kB. `acceleration` is
// LZ4's, and 1 in the filter.
std::vector<uint8_t> encode_bitshuffle_lz4(std::span<const uint8_t> pixels, int element_bytes,
                                           size_t block_elements = 0, int acceleration = 1);

}  // namespace ringsum
