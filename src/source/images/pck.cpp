#include "source/images/pck.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "source/images/content.hpp"

namespace ringsum::images {
namespace {

// A block starts with the logarithm of its length, and then the number of its width.
struct Dialect {
  int length_bits, width_bits;
  std::array<uint8_t, 16> widths;
};

constexpr Dialect first_version{3, 3, {0, 4, 5, 6, 7, 8, 16, 32}};
constexpr Dialect second_version{3, 4, {0, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 32}};
// fabio's decoder reads version 2 so, and not as CCP4's library writes it.
constexpr Dialect second_of_fabio{4, 4, {0, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 32}};

// Lowest first. Past the end they are zeros.
class Bits {
 public:
  explicit Bits(std::span<const uint8_t> bytes) : bytes_(bytes) {}

  uint64_t take(int count) {
    const size_t at = position_ / 8;
    uint64_t word = 0;
    if (at + sizeof word <= bytes_.size()) {
      std::memcpy(&word, bytes_.data() + at, sizeof word);
    } else if (at < bytes_.size()) {
      std::memcpy(&word, bytes_.data() + at, bytes_.size() - at);
    }
    word >>= position_ % 8;
    position_ += count;
    return word & ((uint64_t{1} << count) - 1);
  }
  size_t bytes_used() const { return (position_ + 7) / 8; }

 private:
  std::span<const uint8_t> bytes_;
  size_t position_ = 0;
};

void read_differences(std::span<const uint8_t> packed, const Dialect& dialect,
                      std::span<uint16_t> out) {
  Bits bits(packed);
  size_t blank_blocks = 0;  // at the end so far
  for (size_t done = 0; done < out.size();) {
    const size_t length = size_t{1} << bits.take(dialect.length_bits);
    const int width = dialect.widths[bits.take(dialect.width_bits)];
    const uint64_t sign = uint64_t{1} << width >> 1;
    blank_blocks = length == 1 && width == 0 ? blank_blocks + 1 : 0;
    for (const size_t end = std::min(done + length, out.size()); done < end; ++done) {
      out[done] = static_cast<uint16_t>((bits.take(width) ^ sign) - sign);
    }
    if (bits.bytes_used() > packed.size()) fail("the packed pixels are cut short");
  }
  // Zeros read as blocks of one pixel, which a writer would have joined.
  if (blank_blocks > 64) fail("the packed pixels end in zeros, so the file is incomplete");
  const auto rest = packed.subspan(bits.bytes_used());
  constexpr std::ptrdiff_t slack = 8;  // writers flush a last word
  if (std::ranges::count_if(rest, [](uint8_t byte) { return byte != 0; }) > slack) {
    fail("{} packed bytes are left after the last pixel", rest.size());
  }
}

// The neighbours count as signed, as they did when the differences were taken.
void add_neighbours(size_t columns, std::span<uint16_t> pixels) {
  for (size_t i = 1; i < std::min(columns + 1, pixels.size()); ++i) pixels[i] += pixels[i - 1];
  for (size_t i = columns + 1; i < pixels.size(); ++i) {
    const uint16_t* above = &pixels[i - columns];
    const int sum =
        int16_t(pixels[i - 1]) + int16_t(above[-1]) + int16_t(above[0]) + int16_t(above[1]);
    pixels[i] = static_cast<uint16_t>(pixels[i] + (sum + 2) / 4);
  }
}

}  // namespace

void decode_pck(std::span<const uint8_t> packed, int version, size_t columns,
                std::span<uint16_t> out) {
  try {
    read_differences(packed, version == 1 ? first_version : second_version, out);
  } catch (const FrameError&) {
    if (version == 1) throw;
    // Only the right dialect ends at the last pixel and the last byte together.
    read_differences(packed, second_of_fabio, out);
  }
  add_neighbours(columns, out);
}

}  // namespace ringsum::images
