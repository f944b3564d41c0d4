// Fit2D masks and tables of numbers.
#include "image_fuzzing.hpp"
#include "source/images/decoder.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ringsum::images;
  fuzz_format(open_fit2d_mask, data, size);
  return fuzz_format(open_text, data, size);
}
