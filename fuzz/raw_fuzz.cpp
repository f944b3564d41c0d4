// Selectors: raw layouts and slices. The first line is the selector, and all of it the file.
#include "image_fuzzing.hpp"
#include "source/images/decoder.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ringsum;
  const std::string selector(data, std::find(data, data + size, '\n'));
  const auto open = [&](const std::filesystem::path& file, const images::Content& /*content*/) {
    return open_image_file(with_selector(file, selector));
  };
  return images::fuzz_format(open, data, size);
}
