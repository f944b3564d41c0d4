// A configuration is either refused with an InputError, or gives options within their bounds.
#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "geometry/unit.hpp"
#include "options/config.hpp"
#include "ringsum/error.hpp"

using namespace ringsum;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Options options;
  try {
    apply_config_text({reinterpret_cast<const char*>(data), size}, "fuzz.json", options,
                      [](const std::string&) {});
  } catch (const InputError&) {
    return 0;
  }
  find_unit(options.unit);
  const bool sound = options.bins > 0 && options.azimuthal_bins >= 0 &&
                     options.normalization != 0 && std::isfinite(options.normalization) &&
                     options.dummy_tolerance >= 0 &&
                     std::abs(options.polarization.value_or(0)) <= 1;
  if (!sound) std::abort();
  return 0;
}
