#include "geometry/panels.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

[[noreturn]] void refuse_panel(const Panel& panel, std::string_view cause) {
  throw InputError(fmt::format("the panel {} {}", in_quotes(panel.name), cause));
}

void check_panel(const Panel& panel, Shape frame) {
  const Shape end{panel.origin.rows + panel.size.rows, panel.origin.columns + panel.size.columns};
  if (panel.size.rows < 1 || panel.size.columns < 1) refuse_panel(panel, "has no pixels");
  if (std::min(panel.origin.rows, panel.origin.columns) < 0 || end.rows > frame.rows ||
      end.columns > frame.columns) {
    refuse_panel(panel, fmt::format("takes rows {} to {} and columns {} to {}, but the frames are "
                                    "{} pixels",
                                    panel.origin.rows, end.rows - 1, panel.origin.columns,
                                    end.columns - 1, to_string(frame)));
  }
  const double height = panel.slow.length(), width = panel.fast.length();
  if (!(std::min(height, width) >= 1e-9 && std::max(height, width) <= 0.1)) {
    refuse_panel(panel, fmt::format("has pixels of {:g} x {:g} metres", height, width));
  }
  if (panel.slow.cross(panel.fast).length() < 1e-3 * height * width) {
    refuse_panel(panel, "has its fast and slow directions in line");
  }
  if (!(panel.corner.length() < 1e4)) refuse_panel(panel, "is over 10 km from the sample");
}

}  // namespace

PanelSet fit_panels(std::vector<Panel> panels, Shape frame) {
  if (panels.empty() || panels.size() > most_panels) {
    throw InputError(
        fmt::format("it has {} panels, and must have 1 to {}", panels.size(), most_panels));
  }
  for (const Panel& panel : panels) check_panel(panel, frame);
  Mask mask{frame, std::vector<uint8_t>(frame.pixels(), 1)};
  for (const Panel& panel : panels) {
    for (int64_t y = panel.origin.rows; y < panel.origin.rows + panel.size.rows; ++y) {
      uint8_t* const first = &mask.values[y * frame.columns + panel.origin.columns];
      if (std::find(first, first + panel.size.columns, 0) != first + panel.size.columns) {
        refuse_panel(panel, fmt::format("shares pixels with an earlier one, in row {}", y));
      }
      std::fill_n(first, panel.size.columns, 0);
    }
  }
  return {std::move(panels), std::move(mask)};
}

PixelRules within_limits(const Detector& detector, PixelRules rules) {
  if (!detector.panels) return rules;
  const ValueLimits& stated = detector.panels->values;
  rules.valid_from = std::max(rules.valid_from, stated.lowest);
  rules.valid_to = std::min(rules.valid_to, stated.highest);
  if (stated.dummy && !rules.dummy) rules.dummy = Dummy{*stated.dummy};
  if (const auto flag = stated.dummy; flag && *flag >= rules.valid_from &&
                                      *flag <= rules.valid_to &&
                                      !rules.dummy->matches(float(*flag))) {
    throw InputError(fmt::format(
        "the geometry has flag_equal = {:g} and --dummy is {:g}, but there can be only one such "
        "value; leave one out, or exclude one with --valid-range",
        *flag, rules.dummy->value));
  }
  rules.saturation = std::min(rules.saturation, stated.saturation);
  return rules;
}

Detector panel_detector(PanelSet set) {
  Detector detector;
  detector.name = "Panels";
  detector.pixel1 = set.panels.front().slow.length();
  detector.pixel2 = set.panels.front().fast.length();
  detector.shape = set.mask.shape;
  detector.panels = std::make_shared<PanelSet>(std::move(set));
  return detector;
}

Geometry panel_geometry(PanelSet set) {
  const auto count = static_cast<double>(set.panels.size());
  double along_beam = 0, to_planes = 0;
  for (const Panel& panel : set.panels) {
    const Vector3 diagonal = panel.slow * panel.size.rows + panel.fast * panel.size.columns;
    const Vector3 normal = panel.slow.cross(panel.fast);
    const double to_plane = std::abs(panel.corner.dot(normal)) / normal.length();
    if (to_plane < 1e-9) refuse_panel(panel, "has the sample in its plane");
    along_beam += (panel.corner.z + diagonal.z / 2) / count;
    to_planes += to_plane / count;
  }
  Geometry geometry;
  // Beside the sample or upstream of it, z is no measure of the distance.
  geometry.distance = along_beam > to_planes / 2 ? along_beam : to_planes;
  for (Panel& panel : set.panels) panel.corner.z -= geometry.distance;
  geometry.detector = panel_detector(std::move(set));
  return geometry;
}

}  // namespace ringsum
