#include "image_fuzzing.hpp"
#include "source/images/decoder.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return ringsum::images::fuzz_format(ringsum::images::open_cbf, data, size);
}
