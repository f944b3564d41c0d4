#include "source/hdf5/stated_geometry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/names.hpp"
#include "common/text.hpp"
#include "hdf5/transformations.hpp"

namespace ringsum::hdf5 {
namespace {

// The outer corner of the first pixel, and the steps to the next row and the next column.
struct Panel {
  Vector corner, slow, fast;
};

bool is_along_beam(Vector v) { return std::hypot(v.x, v.y) <= 1e-9 * v.length(); }

double beam_centre(const Node& field, double pixel) {
  const std::string unit = lower_case(field.attribute("units"));
  const bool in_pixels = unit.empty() || unit.starts_with("pix") || unit == "px";
  return in_pixels ? constant_in(field, jitter::pixels, 0) * pixel : metres_in(field);
}

// Empty if there is no chain, or only one that leaves the first pixel on the beam's axis, which is
// what writers store when they have not been told where the detector is.
std::optional<Panel> panel_from_chain(const Node& detector) {
  std::vector<Node> modules;
  for (const std::string& name : detector.children()) {
    if (Node child = detector / name; (child / "fast_pixel_direction").found()) {
      modules.push_back(std::move(child));
    }
  }
  if (modules.empty()) return std::nullopt;
  if (modules.size() > 1)
    throw Error(fmt::format("it places {} modules separately", modules.size()));
  const Node fast = modules[0] / "fast_pixel_direction", slow = modules[0] / "slow_pixel_direction";
  const Vector fast_step = shift_of(fast), slow_step = shift_of(slow);
  const Placement of_fast = follow_chain(modules[0], fast.attribute("depends_on"));
  const Placement of_slow = follow_chain(modules[0], slow.attribute("depends_on"));
  const Panel panel{of_fast.place(offset_of(fast)), of_slow.turn(slow_step),
                    of_fast.turn(fast_step)};
  if (is_along_beam(panel.corner) && is_along_beam(panel.slow.cross(panel.fast)))
    return std::nullopt;
  return panel;
}

void expect_square_to_beam(const Node& detector) {
  const Placement placed = follow_chain(detector, (detector / "depends_on").text());
  const std::vector<double> cosines = (detector / "geometry/orientation/value").numbers();
  const bool leans = cosines.size() == 6 && std::hypot(cosines[2], cosines[5]) > 1e-9;
  if (leans || !is_along_beam(placed.axes[2])) {
    throw Error("the detector is tilted, but no NXdetector_module says where its pixels lie");
  }
}

Panel panel_from_beam_centre(const Node& detector) {
  expect_square_to_beam(detector);
  const Node newer = detector / "distance", older = detector / "detector_distance";
  const double distance = metres_in(newer.found() || !older.found() ? newer : older);
  if (distance <= 0) throw Error(fmt::format("its distance is {}", distance));
  const double width = metres_in(detector / "x_pixel_size"),
               height = metres_in(detector / "y_pixel_size");
  if (width <= 0 || height <= 0) throw Error("its pixel size is not positive");
  const Vector corner{beam_centre(detector / "beam_center_x", width),
                      beam_centre(detector / "beam_center_y", height), distance};
  return {corner, {0, -height, 0}, {-width, 0, 0}};
}

// On a tilted detector, writers differ on what the beam centre means.
void expect_agreement(const Panel& panel, const Node& detector) {
  const Node x = detector / "beam_center_x", y = detector / "beam_center_y";
  if (!is_along_beam(panel.slow.cross(panel.fast))) return;
  if (panel.corner.z <= 0)
    throw Error("its depends_on chain puts the detector upstream of the sample");
  if (!x.number() || !y.number()) return;
  const double width = panel.fast.length(), height = panel.slow.length();
  const double column = -panel.corner.dot(panel.fast) / (width * width);
  const double row = -panel.corner.dot(panel.slow) / (height * height);
  const double stated_column = beam_centre(x, width) / width,
               stated_row = beam_centre(y, height) / height;
  if (stated_column == 0 && stated_row == 0) return;
  if (std::hypot(column - stated_column, row - stated_row) > 2) {
    throw Error(fmt::format(
        "its depends_on chain puts the beam at pixel x {:.1f}, y {:.1f}, but beam_center_x "
        "and beam_center_y say {:.1f}, {:.1f}",
        column, row, stated_column, stated_row));
  }
}

// pyFAI's axes 1, 2 and 3 are taken as down, right and downstream. An upright detector then has
// orientation 3 and no rotation, as a calibration of its images would give.
StatedGeometry in_poni_terms(const Panel& panel, Shape shape) {
  const auto in_pyfai_axes = [](Vector v) { return Vector{-v.y, -v.x, v.z}; };
  StatedGeometry geometry;
  geometry.pixel1 = panel.slow.length();
  geometry.pixel2 = panel.fast.length();
  Vector corner = in_pyfai_axes(panel.corner);
  Vector slow = in_pyfai_axes(panel.slow) * (1 / geometry.pixel1);
  const Vector fast = in_pyfai_axes(panel.fast) * (1 / geometry.pixel2);
  if (!(std::abs(slow.dot(fast)) < 1e-5))
    throw Error("its rows and columns are not at right angles");
  if (corner.dot(slow.cross(fast)) < 0) {  // a mirror image, which no rotation gives
    geometry.orientation = 2;
    corner = corner + slow * (static_cast<double>(shape.rows) * geometry.pixel1);
    slow = slow * -1;
  }
  const Vector normal = slow.cross(fast);
  geometry.distance = corner.dot(normal);
  if (!(geometry.distance > 0)) throw Error("the sample lies in the detector's plane");
  geometry.poni1 = -corner.dot(slow);
  geometry.poni2 = -corner.dot(fast);
  // The slow axis is (cos2 cos3, cos2 sin3, sin2); along the beam, rot1 and rot3 are one angle.
  const bool locked = is_along_beam(slow);
  geometry.rot1 = locked ? std::atan2(fast.x * slow.z, fast.y) : std::atan2(-fast.z, normal.z);
  geometry.rot2 = std::atan2(slow.z, std::hypot(slow.x, slow.y));
  geometry.rot3 = locked ? 0 : std::atan2(slow.y, slow.x);
  for (double* angle : {&geometry.rot1, &geometry.rot2, &geometry.rot3}) *angle += 0.0;  // not -0
  return geometry;
}

std::optional<double> wavelength_of(const Node& entry) try {
  const auto stated = [&](const char* path, const auto& factor_of) {
    const Node field = entry / path;
    const std::optional<double> factor = factor_of(field.attribute("units"));
    if (!factor || field.numbers().empty()) return std::pair(0.0, 0.0);
    return std::pair(constant_in(field, 0, jitter::of_wavelength), *factor);
  };
  for (const char* path : {"instrument/beam/incident_wavelength", "sample/beam/incident_wavelength",
                           "instrument/beam/wavelength", "instrument/monochromator/wavelength"}) {
    if (const auto [value, factor] = stated(path, metres_per); value > 0) return value * factor;
  }
  for (const char* path : {"instrument/beam/incident_energy", "sample/beam/incident_energy",
                           "instrument/monochromator/energy"}) {
    if (const auto [value, factor] = stated(path, wavelength_at_one); value > 0)
      return factor / value;
  }
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

bool is_dectris(const Node& detector) {
  const std::string text = lower_case((detector / "description").text());
  constexpr const char* names[] = {"dectris", "eiger", "pilatus"};
  return std::ranges::any_of(names, [&](auto name) { return text.find(name) != text.npos; });
}

}  // namespace

StatedGeometry stated_geometry(const Scan& scan, const Node& root) {
  if (scan.detector.empty()) {
    throw InputError(scan.file.string() + " states no geometry; give one with --poni");
  }
  const Node detector = root / scan.detector;
  try {
    const std::optional<Panel> chained = panel_from_chain(detector);
    if (chained) expect_agreement(*chained, detector);
    StatedGeometry geometry =
        in_poni_terms(chained ? *chained : panel_from_beam_centre(detector), scan.shape());
    geometry.origin = fmt::format(
        "{}::{} ({})", scan.file.string(), scan.detector,
        chained ? "its depends_on chain" : "its distance and beam centre, with no tilt");
    geometry.wavelength = wavelength_of(root / scan.entry);
    geometry.flags_invalid_pixels = is_dectris(detector);
    return geometry;
  } catch (const Error& error) {
    throw InputError(fmt::format("the geometry in {} cannot be used: {}; give one with --poni",
                                 scan.file.string(), error.what()));
  }
}

bool is_same_place(const StatedGeometry& a, const StatedGeometry& b) {
  const auto near = [](double x, double y, double most) { return std::abs(x - y) <= most; };
  return near(a.distance, b.distance, std::max(jitter::metres, jitter::of_length * a.distance)) &&
         near(a.poni1, b.poni1, jitter::metres) && near(a.poni2, b.poni2, jitter::metres) &&
         near(a.rot1, b.rot1, jitter::radians) && near(a.rot2, b.rot2, jitter::radians) &&
         near(a.rot3, b.rot3, jitter::radians) && near(a.pixel1, b.pixel1, 1e-6 * a.pixel1) &&
         near(a.pixel2, b.pixel2, 1e-6 * a.pixel2) && a.orientation == b.orientation;
}

}  // namespace ringsum::hdf5
