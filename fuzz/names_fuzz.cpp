// Natural order must be a strict total order of any names, or sorting them is undefined.
#include <cstdint>
#include <cstdlib>

#include "common/names.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using ringsum::natural_less;
  std::string_view rest(reinterpret_cast<const char*>(data), size), names[3];
  for (std::string_view& name : names) {
    name = rest.substr(0, rest.find('/'));
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  const auto [a, b, c] = names;
  if (natural_less(a, b) + natural_less(b, a) != (a != b)) std::abort();
  if (natural_less(a, b) && natural_less(b, c) && !natural_less(a, c)) std::abort();
  return 0;
}
