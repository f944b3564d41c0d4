// The vectorised byte-offset decoder against the scalar one, which serves 64-bit pixels.
// The first byte is the number of pixels.
#include "source/images/byte_offset.hpp"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "ringsum/error.hpp"

namespace {

template <class T>
std::optional<size_t> decode(std::span<const uint8_t> packed, std::vector<T>& pixels) try {
  return ringsum::images::decode_byte_offset(
      packed, sizeof(T), {reinterpret_cast<uint8_t*>(pixels.data()), pixels.size() * sizeof(T)});
} catch (const ringsum::FrameError&) {
  return std::nullopt;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  std::vector<uint32_t> narrow(data[0]);
  std::vector<uint64_t> wide(data[0]);
  const std::span packed(data + 1, size - 1);
  const auto used = decode(packed, narrow);
  if (used != decode(packed, wide)) abort();
  const auto same = [](uint32_t a, uint64_t b) { return a == static_cast<uint32_t>(b); };
  if (used && !std::equal(narrow.begin(), narrow.end(), wide.begin(), same)) abort();
  return 0;
}
