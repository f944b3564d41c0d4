// What --scans takes: a list that is accepted holds its own first number.
#include <cstdlib>

#include "ringsum/error.hpp"
#include "source/scan_list.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  const std::string text(data, data + size);
  const ringsum::ScanNumbers numbers(text);
  const size_t first = std::min(text.find_first_of("0123456789"), size);
  if (!numbers.contains(std::strtoll(text.c_str() + first, nullptr, 10))) abort();
  return 0;
} catch (const ringsum::InputError&) {
  return 0;
}
