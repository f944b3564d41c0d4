// Whatever parses must give finite displacements, inside its region and out.
#include <cmath>
#include <cstdint>
#include <cstdlib>

#include "geometry_files/detectors.hpp"
#include "ringsum/error.hpp"

using namespace ringsum;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const Spline spline = parse_spline({reinterpret_cast<const char*>(data), size}, "fuzz.spline");
    const double places[] = {-1e12, 0, 0.5, spline.x_max / 2, spline.x_max, spline.y_max, 1e12};
    for (const SplineSurface* surface : {&spline.along_x, &spline.along_y}) {
      SplineSampler sampler(*surface, places);
      for (double y : places) {
        for (double shift : sampler.at(y)) {
          if (!std::isfinite(shift)) std::abort();
        }
      }
    }
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
