// The CPU kernels' LZ4 decoders against liblz4 and each other. The first byte picks the block size.
#include <lz4.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "engine/cpu/workers.hpp"

using namespace ringsum::cpu;

namespace {

// The lanes get the block itself, and copies with one byte changed, so that they fall out of step.
void check_lanes(const Kernel& kernel, const std::vector<uint8_t>& in, size_t size) {
  constexpr size_t plane_bytes = segment_bytes / 32;
  std::vector<uint8_t> padded(lz4_padding);
  padded.insert(padded.end(), in.begin(), in.end());
  std::vector<std::vector<uint8_t>> copies(lanes, padded);
  StoredBlock blocks[lanes];
  for (size_t lane = 0; lane < lanes; ++lane) {
    uint8_t* const bytes = &copies[lane][lz4_padding];
    if (lane >= lanes / 2) bytes[size * (lane - lanes / 2) / (lanes / 2)] ^= lane;
    blocks[lane] = {bytes, size};
  }
  std::vector<SegmentScratch> out(lanes);
  size_t written[lanes];
  kernel.expand_lz4_lanes(blocks, plane_bytes, out.data(), written);
  for (size_t lane = 0; lane < lanes; ++lane) {
    SegmentScratch alone;
    const size_t wanted =
        kernel.expand_lz4(blocks[lane].bytes, size, alone.bytes, segment_bytes, plane_bytes);
    if (written[lane] != wanted) std::abort();
    if (!std::equal(alone.bytes, alone.bytes + wanted, out[lane].bytes)) std::abort();
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  const size_t plane_bytes = size_t{1} << data[0] % 9;
  const size_t block_bytes = 32 * plane_bytes;
  std::vector<uint8_t> in(data + 1, data + size);
  in.resize(size - 1 + lz4_padding, data[0] & 128 ? 255 : 0);

  std::vector<uint8_t> wanted(block_bytes);
  const bool valid = LZ4_decompress_safe(reinterpret_cast<const char*>(in.data()),
                                         reinterpret_cast<char*>(wanted.data()), int(size - 1),
                                         int(block_bytes)) == int(block_bytes);
  std::optional<bool> accepted;
  for (const auto [kernel, runs_here] : built_kernels()) {
    if (!runs_here) continue;
    if (block_bytes == segment_bytes) check_lanes(*kernel, in, size - 1);
    for (const size_t may_stop_at : {size_t{0}, plane_bytes}) {
      std::vector<uint8_t> out(block_bytes + lz4_padding);
      const size_t written =
          kernel->expand_lz4(in.data(), size - 1, out.data(), block_bytes, may_stop_at);
      if (accepted.value_or(written > 0) != (written > 0)) std::abort();
      accepted = written > 0;
      if (written == 0) continue;
      for (size_t at = written; at < block_bytes; ++at) out[at] = out[at - plane_bytes];
      if (!valid || !std::equal(wanted.begin(), wanted.end(), out.begin())) std::abort();
    }
  }
  return 0;
}
