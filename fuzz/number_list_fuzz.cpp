// Lists of numbers, as text or .npy.
#include "source/images/number_list.hpp"

#include "image_fuzzing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace ringsum;
  const size_t count = read_number_list(images::as_file(data, size), "list").size();
  if (count == 0 || count > size) abort();
  return 0;
} catch (const ringsum::InputError&) {
  return 0;
}
