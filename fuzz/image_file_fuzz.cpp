// Recognising formats, also through gzip and bzip2.
#include "source/images/image_file.hpp"

#include "image_fuzzing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ringsum;
  const auto open_any = [](const std::filesystem::path& file, const images::Content& /*content*/) {
    return open_image_file({file});
  };
  return images::fuzz_format(open_any, data, size);
}
