// pyFAI's URLs, and the slices in them.
#include "common/input_name.hpp"

#include <cstdlib>

#include "ringsum/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace ringsum;
  const std::string slice = parse_input_name("silx:" + std::string(data, data + size)).slice;
  constexpr int64_t dimensions[] = {3, 5, 2, 4};
  const SlicedImages images = select_images(slice, dimensions, "");
  if (images.first < 0 || images.count < 1 || images.step < 1 || images.at(images.count - 1) >= 15)
    abort();
  return 0;
} catch (const ringsum::InputError&) {
  return 0;
}
