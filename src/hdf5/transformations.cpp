#include "hdf5/transformations.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/limits.hpp"
#include "common/names.hpp"
#include "common/text.hpp"

namespace ringsum::hdf5 {
namespace {

using Units = std::initializer_list<std::pair<std::string_view, double>>;

std::optional<double> factor_of(const std::string& stated, Units known) {
  std::string unit = lower_case(stated);
  if (unit.size() > 3 && unit.ends_with('s')) unit.pop_back();
  if (unit.ends_with("meter")) unit.replace(unit.size() - 2, 2, "re");
  for (const auto& [name, factor] : known) {
    if (unit == name) return factor;
  }
  return std::nullopt;
}

double expect_known(std::optional<double> factor, const std::string& units, const Node& field) {
  if (factor) return *factor;
  throw Error(field.path() + (units.empty() ? " has no units" : " is in unknown units, " + units));
}

// In metres or radians, as is `jitter`. A value of 0 needs no units.
double measure_in(const Node& field, std::optional<double> factor, double jitter, double relative) {
  const double value = constant_in(field, factor ? jitter / *factor : 0, relative);
  return value == 0 ? 0 : value * expect_known(factor, field.attribute("units"), field);
}

double radians_in(const Node& field) {
  return measure_in(field, radians_per(field.attribute("units")), jitter::radians, 0);
}

// Some writers drop the leading slash.
Node find_link(const Node& from, const std::string& path) {
  const Node field = from / path;
  return field.found() ? field : from / ("/" + path);
}

Vector3 vector_attribute(const Node& field, const char* name) {
  const std::vector<double> parts = number_attributes(field.id(), name);
  if (parts.size() != 3) throw Error(field.path() + " has no " + name + " of three numbers");
  return {parts[0], parts[1], parts[2]};
}

// Rodrigues' formula.
Vector3 rotated(Vector3 v, Vector3 unit_axis, double angle) {
  return v * std::cos(angle) + unit_axis.cross(v) * std::sin(angle) +
         unit_axis * (unit_axis.dot(v) * (1 - std::cos(angle)));
}

Placement motion_of(const Node& field) {
  Placement motion;
  motion.origin = offset_of(field);
  const std::string kind = field.attribute("transformation_type");
  if (kind == "translation") {
    motion.origin = motion.origin + shift_of(field);
  } else if (kind == "rotation") {
    const Vector3 axis = vector_attribute(field, "vector");
    const double angle = radians_in(field);
    if (angle == 0) return motion;
    for (Vector3& v : motion.axes) v = rotated(v, axis * (1 / axis.length()), angle);
  } else {
    throw Error(field.path() + " is neither a translation nor a rotation");
  }
  return motion;
}

}  // namespace

std::optional<double> metres_per(const std::string& units) {
  return factor_of(units, {{"m", 1},
                           {"metre", 1},
                           {"cm", 1e-2},
                           {"centimetre", 1e-2},
                           {"mm", 1e-3},
                           {"millimetre", 1e-3},
                           {"um", 1e-6},
                           {"µm", 1e-6},
                           {"μm", 1e-6},
                           {"micron", 1e-6},
                           {"micrometre", 1e-6},
                           {"nm", 1e-9},
                           {"nanometre", 1e-9},
                           {"a", 1e-10},
                           {"Å", 1e-10},
                           {"angstrom", 1e-10},
                           {"angstroem", 1e-10},
                           {"pm", 1e-12}});
}

std::optional<double> radians_per(const std::string& units) {
  constexpr double degree = std::numbers::pi / 180;
  return factor_of(units, {{"rad", 1},
                           {"radian", 1},
                           {"mrad", 1e-3},
                           {"deg", degree},
                           {"degree", degree},
                           {"°", degree}});
}

std::optional<double> wavelength_at_one(const std::string& units) {
  constexpr double hc = 1.239841984e-6;  // eV m
  return factor_of(units, {{"ev", hc}, {"kev", hc / 1000}});
}

double constant_in(const Node& field, double absolute, double relative) {
  const std::vector<double> values = field.numbers();
  if (!field.found()) throw Error(field.path() + " is absent");
  if (values.empty() || !std::isfinite(values[0])) throw Error(field.path() + " holds no number");
  const double most = std::max(absolute, relative * std::abs(values[0]));
  if (!std::ranges::all_of(values, [&](double v) { return std::abs(v - values[0]) <= most; })) {
    throw Error(field.path() + " changes from frame to frame");
  }
  return values[0];
}

double metres_in(const Node& field) {
  return measure_in(field, metres_per(field.attribute("units")), jitter::metres, jitter::of_length);
}

// The vector is taken as it is: some writers put the whole shift in it, with a value of 1.
Vector3 shift_of(const Node& translation) {
  const double size = metres_in(translation);
  return vector_attribute(translation, "vector") * size;
}

Vector3 offset_of(const Node& transformation) {
  if (number_attributes(transformation.id(), "offset").empty()) return {};
  const Vector3 offset = vector_attribute(transformation, "offset");
  if (offset.length() == 0) return {};
  std::string units = transformation.attribute("offset_units");
  if (units.empty()) units = transformation.attribute("units");
  return offset * expect_known(metres_per(units), units, transformation);
}

Placement follow_chain(const Node& group, const std::string& target) {
  Placement total;
  Node from = group;
  std::string next = target;
  for (int steps = 0; !next.empty() && next != "."; ++steps) {
    if (steps > 4 * limits::link_depth) throw Error("its depends_on chain forms a cycle");
    const Node field = find_link(from, next);
    if (!field.is_dataset())
      throw Error("its depends_on chain leads to " + next + ", which is absent");
    const Placement motion = motion_of(field);
    total.origin = motion.place(total.origin);
    for (Vector3& axis : total.axes) axis = motion.turn(axis);
    next = field.attribute("depends_on");
    from = field.parent();
  }
  return total;
}

std::vector<Node> links_of_chain(const Node& group, const std::string& target) {
  std::vector<Node> links;
  for (std::string next = target;
       !next.empty() && std::ssize(links) <= int64_t{4} * limits::link_depth;) {
    const Node field = find_link(links.empty() ? group : links.back().parent(), next);
    if (!field.is_dataset()) break;
    links.push_back(field);
    next = field.attribute("depends_on");
  }
  return links;
}

}  // namespace ringsum::hdf5
