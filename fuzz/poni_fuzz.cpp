// Whatever parses must be written as text that reads back the same, and must be safe to use.
#include <cstdint>
#include <cstdlib>
#include <string>

#include "geometry/pixel_locator.hpp"
#include "geometry_files/poni.hpp"
#include "ringsum/error.hpp"

using namespace ringsum;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Notify ignore = [](const std::string&) {};
  Geometry geometry;
  try {
    geometry = parse_poni({reinterpret_cast<const char*>(data), size}, "fuzz.poni", ignore);
  } catch (const InputError&) {
    return 0;
  }
  const std::string text = format_poni(geometry);
  const Geometry again = parse_poni(text, "fuzz.poni", ignore);
  if (format_poni(again) != text || again.detector.shape != geometry.detector.shape) std::abort();
  if (!geometry.is_complete) return 0;

  const Shape frame = geometry.detector.shape.value_or(Shape{5, 7});
  if (frame.pixels() * geometry.detector.binning.pixels() > 300000) return 0;
  gap_mask(geometry.detector, frame);
  const RowRequest everything{true, true, true, true, Polarization{}};
  PixelLocator(geometry, frame, find_unit("2th_deg"), false, everything).locate(frame.rows - 1);
  return 0;
}
