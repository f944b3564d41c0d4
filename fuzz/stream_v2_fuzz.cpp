// Any bytes as a run of Stream V2's messages.
#include "source/stream/message.hpp"
#include "stream_fuzzing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ringsum::stream::fuzz_stream({data, size}, false);
  return 0;
}
