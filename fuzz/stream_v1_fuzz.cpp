// Any bytes as a run of Stream V1's messages.
#include "source/stream/message.hpp"
#include "stream_fuzzing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ringsum::stream::fuzz_stream({data, size}, true);
  return 0;
}
