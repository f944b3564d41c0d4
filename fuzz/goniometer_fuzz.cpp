// The input is tried as a formula and as a whole file. A geometry that comes of it must be finite.
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string>

#include "geometry_files/goniometer.hpp"
#include "ringsum/error.hpp"

using namespace ringsum;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  const std::string text(reinterpret_cast<const char*>(data), size);
  if (!text.starts_with('{')) {
    const double value[] = {1.5};
    const double plain = Formula(text, {{"pos", 0}}).evaluate(value);
    const double negated = Formula("-(" + text + ")", {{"pos", 0}}).evaluate(value);
    if (negated != -plain && !std::isnan(plain)) std::abort();
    return 0;
  }
  const GeometrySource source{GeometrySource::Kind::goniometer, "fuzz.json", text};
  const Goniometer goniometer(std::make_shared<GeometrySource>(source), [](const std::string&) {});
  if (const auto found = goniometer.at(std::vector(goniometer.motors().size(), 1.5))) {
    for (const double number : {found->distance, found->poni1, found->poni2, found->rot1,
                                found->rot2, found->rot3, found->wavelength.value_or(0)}) {
      if (!std::isfinite(number)) std::abort();
    }
  }
  return 0;
} catch (const InputError&) {
  return 0;
}
