// pyFAI's URLs, and the slices in them.
#include "common/input_name.hpp"

#include <cstdlib>

#include "common/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace ringsum;
  const std::string plain = plain_reference("silx:" + std::string(data, data + size));
  const size_t at = plain.rfind("::");
  const std::string slice = split_selector(at == plain.npos ? "" : plain.substr(at + 2)).slice;
  constexpr int64_t dimensions[] = {3, 5, 2, 4};
  const SlicedPlanes planes = select_planes(slice, dimensions, "");
  if (planes.first < 0 || planes.count < 1 || planes.step < 1 || planes.at(planes.count - 1) >= 15)
    abort();
  return 0;
} catch (const ringsum::InputError&) {
  return 0;
}
