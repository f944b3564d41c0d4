#include "source/hdf5/stated_geometry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/limits.hpp"
#include "common/names.hpp"
#include "common/text.hpp"
#include "geometry/panels.hpp"
#include "hdf5/transformations.hpp"

namespace ringsum::hdf5 {
namespace {

bool is_along_beam(Vector3 v) { return std::hypot(v.x, v.y) <= 1e-9 * v.length(); }

double beam_centre(const Node& field, double pixel) {
  const std::string unit = lower_case(field.attribute("units"));
  const bool in_pixels = unit.empty() || unit.starts_with("pix") || unit == "px";
  return in_pixels ? constant_in(field, jitter::pixels, 0) * pixel : metres_in(field);
}

std::vector<Node> modules_of(const Node& detector) {
  std::vector<Node> modules;
  for (const std::string& name : detector.children()) {
    if (Node child = detector / name; (child / "fast_pixel_direction").found()) {
      modules.push_back(std::move(child));
    }
    if (modules.size() > most_panels)
      throw Error(fmt::format("it has over {} modules", most_panels));
  }
  return modules;
}

// Only where it lies, and that in the NeXus frame.
Panel panel_from_chain(const Node& module) {
  const Node fast = module / "fast_pixel_direction", slow = module / "slow_pixel_direction";
  const Vector3 fast_step = shift_of(fast), slow_step = shift_of(slow);
  const Placement of_fast = follow_chain(module, fast.attribute("depends_on"));
  const Placement of_slow = follow_chain(module, slow.attribute("depends_on"));
  // Writers put the first pixel's place on either direction or on both, so it is counted once.
  const Vector3 fast_offset = offset_of(fast), slow_offset = offset_of(slow);
  if (std::min({fast_offset.length(), slow_offset.length(), (fast_offset - slow_offset).length()}) >
      1e-9) {
    throw Error(module.path() + " has different offsets for its two pixel directions");
  }
  return {.name = name_in(module.path()),
          .corner = of_fast.place(fast_offset.length() > 0 ? fast_offset : slow_offset),
          .slow = of_slow.turn(slow_step),
          .fast = of_fast.turn(fast_step)};
}

bool faces_beam(const Panel& panel) { return is_along_beam(panel.slow.cross(panel.fast)); }

void expect_downstream(const Panel& panel) {
  if (faces_beam(panel) && panel.corner.z <= 0) {
    throw Error("its depends_on chain puts the detector upstream of the sample");
  }
}

// data_origin or data_size: the module, which is `absent` if there are two entries; y; x.
std::array<int64_t, 3> indices_in(const Node& field, int64_t absent) {
  const std::vector<double> numbers = field.numbers();
  const auto is_index = [](double n) {
    return n >= 0 && n <= limits::frame_pixels && n == std::floor(n);
  };
  if (numbers.size() < 2 || numbers.size() > 3 || !std::ranges::all_of(numbers, is_index)) {
    throw Error(field.path() + " does not hold two or three whole numbers");
  }
  return {numbers.size() == 3 ? static_cast<int64_t>(numbers[0]) : absent,
          static_cast<int64_t>(numbers.end()[-2]), static_cast<int64_t>(numbers.back())};
}

// `stored` has the sizes of the frames' dataset, if there is just one.
Geometry from_modules(const std::vector<Node>& modules, Shape frame,
                      const std::vector<int64_t>& stored) {
  std::vector<Panel> panels;
  std::vector<int64_t> places;  // along the data's axis of modules
  for (const Node& module : modules) {
    const auto origin = indices_in(module / "data_origin", 0),
               size = indices_in(module / "data_size", 1);
    const std::vector<double> strides = (module / "data_stride").numbers();
    if (size[0] != 1 || std::ranges::count(strides, 1) != std::ssize(strides)) {
      throw Error(module.path() + " is not one rectangle of neighbouring pixels");
    }
    Panel panel = panel_from_chain(module);
    expect_downstream(panel);
    panel.origin = {origin[1], origin[2]};
    panel.size = {size[1], size[2]};
    // Half a turn about the beam gives the azimuth that a single module gets.
    for (Vector3* v : {&panel.corner, &panel.slow, &panel.fast}) *v = {-v->x, -v->y, v->z};
    if (!panels.empty() && (panel.corner - panels[0].corner).length() < 1e-9) {
      throw Error(fmt::format("it puts {} and {} in the same place", panels[0].name, panel.name));
    }
    panels.push_back(std::move(panel));
    places.push_back(origin[0]);
  }
  const int64_t module_rows =
      stored.size() >= 3 ? stored.end()[-2] : frame.rows / (std::ranges::max(places) + 1);
  for (size_t i = 0; i < panels.size(); ++i) {
    Panel& panel = panels[i];
    if (panel.origin.rows + panel.size.rows > module_rows) {
      throw Error(
          fmt::format("{} reaches past row {}; its data_origin and data_size must go from "
                      "slow to fast",
                      modules[i].path(), module_rows - 1));
    }
    panel.origin.rows += places[i] * module_rows;
  }
  try {
    return panel_geometry(fit_panels(std::move(panels), frame));
  } catch (const InputError& error) {
    throw Error(error.what());
  }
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
  const Vector3 corner{beam_centre(detector / "beam_center_x", width),
                       beam_centre(detector / "beam_center_y", height), distance};
  return {.corner = corner, .slow = {0, -height, 0}, .fast = {-width, 0, 0}};
}

// On a tilted detector, writers differ on what the beam centre means.
void expect_agreement(const Panel& panel, const Node& detector) {
  const Node x = detector / "beam_center_x", y = detector / "beam_center_y";
  expect_downstream(panel);
  if (!faces_beam(panel) || !x.number() || !y.number()) return;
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
Geometry in_poni_terms(const Panel& panel, Shape shape) {
  const auto in_pyfai_axes = [](Vector3 v) { return Vector3{-v.y, -v.x, v.z}; };
  Geometry geometry;
  geometry.detector.shape = shape;
  geometry.detector.pixel1 = panel.slow.length();
  geometry.detector.pixel2 = panel.fast.length();
  Vector3 corner = in_pyfai_axes(panel.corner);
  Vector3 slow = in_pyfai_axes(panel.slow) * (1 / geometry.detector.pixel1);
  const Vector3 fast = in_pyfai_axes(panel.fast) * (1 / geometry.detector.pixel2);
  if (!(std::abs(slow.dot(fast)) < 1e-5))
    throw Error("its rows and columns are not at right angles");
  if (corner.dot(slow.cross(fast)) < 0) {  // a mirror image, which no rotation gives
    geometry.detector.orientation = 2;
    corner = corner + slow * (static_cast<double>(shape.rows) * geometry.detector.pixel1);
    slow = slow * -1;
  }
  const Vector3 normal = slow.cross(fast);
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

// Its origin says only what was read.
StatedGeometry placed_geometry(const Node& detector, Shape frame,
                               const std::vector<int64_t>& stored) {
  const std::vector<Node> modules = modules_of(detector);
  if (modules.size() > 1) {
    return {from_modules(modules, frame, stored), fmt::format("its {} modules", modules.size())};
  }
  if (!modules.empty()) {
    const Panel panel = panel_from_chain(modules[0]);
    // Writers that have not been told where the detector is leave its first pixel on the beam.
    if (!is_along_beam(panel.corner) || !faces_beam(panel)) {
      expect_agreement(panel, detector);
      return {in_poni_terms(panel, frame), "its depends_on chain"};
    }
  }
  return {in_poni_terms(panel_from_beam_centre(detector), frame),
          "its distance and beam centre, with no tilt"};
}

bool has_same_panels(const Detector& a, const Detector& b) {
  if (!a.panels || !b.panels) return a.panels == b.panels;
  return std::ranges::equal(a.panels->panels, b.panels->panels, [](const Panel& p, const Panel& q) {
    return p.origin == q.origin && p.size == q.size &&
           (p.corner - q.corner).length() <= jitter::metres &&
           (p.slow - q.slow).length() <= jitter::radians * p.slow.length() &&
           (p.fast - q.fast).length() <= jitter::radians * p.fast.length();
  });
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
    StatedGeometry geometry =
        placed_geometry(detector, scan.shape(), (root / scan.dataset).dimensions());
    geometry.origin =
        fmt::format("{}::{} ({})", scan.file.string(), scan.detector, geometry.origin);
    geometry.wavelength = wavelength_of(root / scan.entry);
    geometry.detector.flags_invalid_pixels = is_dectris(detector);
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
         near(a.rot3, b.rot3, jitter::radians) &&
         near(a.detector.pixel1, b.detector.pixel1, 1e-6 * a.detector.pixel1) &&
         near(a.detector.pixel2, b.detector.pixel2, 1e-6 * a.detector.pixel2) &&
         a.detector.orientation == b.detector.orientation &&
         has_same_panels(a.detector, b.detector);
}

}  // namespace ringsum::hdf5
