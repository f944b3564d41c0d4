// Dumps what ringsum makes of a PONI file, for the tests to compare with pyFAI.
//
//     geometry_probe PONI FOLDER ROWS COLUMNS UNITS FLIP_ROWS [ROW...]
//
// UNITS is FIRST,SECOND,INCIDENT_ANGLE,TILT_ANGLE,SAMPLE_ORIENTATION, with angles in radians.
// ROWS 0 stands for the detector's own shape. Prints the shape, whether the detector flags invalid
// pixels, and the geometry as a PONI file. FOLDER gets raw arrays: the mask, and the listed rows.
#include <fmt/format.h>

#include <fstream>
#include <string>

#include "common/text.hpp"
#include "geometry/pixel_locator.hpp"
#include "geometry_files/poni.hpp"
#include "ringsum/error.hpp"

using namespace ringsum;

namespace {

template <class Value>
void append(const std::filesystem::path& path, const std::vector<Value>& values) {
  std::ofstream(path, std::ios::binary | std::ios::app)
      .write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value));
}

void probe(const std::vector<std::string>& words) {
  Geometry geometry =
      read_poni(words.at(1), [](const std::string& notice) { fmt::print(stderr, "{}\n", notice); });
  const std::filesystem::path folder = words.at(2);
  Shape frame{std::stoll(words.at(3)), std::stoll(words.at(4))};
  if (frame.rows == 0) frame = geometry.detector.shape.value_or(Shape{40, 50});
  fmt::print("{} {} {:d}\n{}", frame.rows, frame.columns, geometry.detector.flags_invalid_pixels,
             format_poni(geometry));
  append(folder / "mask", gap_mask(geometry.detector, frame).values);

  const RowRequest everything{true, true, true, true, Polarization{0.9, 0.3}};
  const std::vector<std::string_view> units = split(words.at(5), ',');
  const auto number = [&](size_t place) { return std::stod(std::string(units.at(place))); };
  geometry.sample = {number(2), number(3), static_cast<int>(number(4))};
  PixelLocator locator(geometry, frame, {find_unit(units[0]), find_unit(units[1])},
                       words.at(6) == "1", everything);
  for (size_t i = 7; i < words.size(); ++i) {
    const PixelRow& row = locator.locate(std::stoll(words[i]));
    append(folder / "radial", row.first.centres);
    append(folder / "chi", row.second.centres);
    append(folder / "corner_radial", row.first.corners);
    append(folder / "corner_chi", row.second.corners);
    append(folder / "solid_angle", row.solid_angle);
    append(folder / "polarization", row.polarization);
    append(folder / "across_wedge", row.across_wedge);
  }
}

}  // namespace

int main(int count, char** words) {
  try {
    probe({words, words + count});
  } catch (const InputError& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}
