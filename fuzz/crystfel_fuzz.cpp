// Whatever parses and fits a frame must be safe to use, and be recorded as text that reads back.
#include <cstdint>
#include <cstdlib>
#include <string>

#include "geometry/pixel_locator.hpp"
#include "geometry_files/crystfel.hpp"
#include "geometry_files/poni.hpp"
#include "ringsum/error.hpp"

using namespace ringsum;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Notify ignore = [](const std::string&) {};
  const Shape frame{12, 10};
  GeometrySource source{.path = "fuzz.geom", .text = {reinterpret_cast<const char*>(data), size}};
  Geometry geometry;
  try {
    geometry = crystfel::place(std::make_shared<GeometrySource>(std::move(source)), {frame});
  } catch (const InputError&) {
    return 0;
  }
  const std::string text = format_poni(geometry);
  if (format_poni(parse_poni(text, "fuzz.poni", ignore)) != text) std::abort();
  const RowRequest everything{true, true, true, true, Polarization{}};
  PixelLocator locator(geometry, frame, find_unit("2th_deg"), false, everything);
  for (int64_t y = 0; y < frame.rows; ++y) locator.locate(y);
  return 0;
}
