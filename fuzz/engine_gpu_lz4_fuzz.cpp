// The GPU's LZ4 parser, compiled for the host, against liblz4. Teams copy what it lists without any
// check, and so does this, into buffers of the exact size. The first byte picks the block size.
#include <lz4.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace {

#define GLOBAL
#define LOCAL
#define FUNCTION inline
using std::min;
constexpr int team_size = 32;
struct uint2 {
  uint32_t x, y;
};
struct uint4 {};
uint2 pair(uint32_t x, uint32_t y) { return {x, y}; }
#include "engine/gpu/kernels/lz4_parse.cl"

std::vector<uint8_t> expand(const uint8_t* in, const uint2* list, uint2 head, uint32_t size) {
  std::vector<uint8_t> out(size);
  for (uint32_t own = 1; own <= head.x; ++own) {
    uint32_t at = list[own].x;
    uint32_t literals = in[at++] >> 4;
    if (literals == 15) literals += read_length(in, &at, ~0U);
    std::copy_n(in + at, literals, out.data() + list[own].y);
    if (own == head.x) break;
    const uint32_t offset = in[at + literals] | in[at + literals + 1] << 8;
    const uint32_t end = min(list[own + 1].y, head.y);
    if (end < list[own].y + literals) std::abort();
    for (uint32_t to = list[own].y + literals; to < end; ++to) out.at(to) = out.at(to - offset);
  }
  return out;
}

// Fills in what lies between the stop and the last literals.
void repeat_last_plane(std::vector<uint8_t>& block, uint32_t stop, uint32_t plane_bytes) {
  for (uint32_t at = stop; at + last_literals < block.size(); ++at)
    block[at] = block[at - plane_bytes];
}

// Empty if the block is damaged, or has too many.
std::vector<uint8_t> expand_lit_bytes(const uint8_t* in, Parser parser) {
  std::vector<uint32_t> lit(most_lit_bytes * team_size + 1);
  const uint32_t count = list_lit_bytes(in, &parser, lit.data());
  if (count > most_lit_bytes) return {};
  std::vector<uint8_t> out(parser.size);
  for (size_t place = 0; place < count; ++place) out.at(LIT(place) >> 8) = uint8_t(LIT(place));
  repeat_last_plane(out, parser.stop, parser.plane_bytes);
  return out;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const uint32_t plane_bytes = 1 << data[0] % 9;
  const uint32_t block_bytes = 32 * plane_bytes;
  std::vector<uint8_t> wanted(block_bytes);
  const bool valid = LZ4_decompress_safe(reinterpret_cast<const char*>(data + 1),
                                         reinterpret_cast<char*>(wanted.data()), int(size - 1),
                                         int(block_bytes)) == int(block_bytes);

  const Parser parser = {1, uint32_t(size), block_bytes, plane_bytes, 0, block_bytes};
  const std::vector<uint8_t> from_lit = expand_lit_bytes(data, parser);
  if (!from_lit.empty() && (!valid || from_lit != wanted)) std::abort();

  // In an upload, the block's 4-byte length comes before it.
  std::vector<uint2> list(list_place(4 + size - 1));
  const uint2 head = parse_lz4(data, parser, list.data());
  list[0] = head;
  if (head.x == 0) return 0;
  std::vector<uint8_t> out = expand(data, list.data(), head, block_bytes);
  repeat_last_plane(out, head.y, plane_bytes);
  if (!valid || out != wanted) std::abort();
  return 0;
}
