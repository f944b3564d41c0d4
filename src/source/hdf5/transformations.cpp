#include "source/hdf5/transformations.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/limits.hpp"
#include "source/names.hpp"

namespace ringsum::hdf5 {
namespace {

using Units = std::initializer_list<std::pair<std::string_view, double>>;

double factor_of(const std::string& stated, const Node& field, Units known) {
  if (stated.empty()) throw Error(field.path() + " has no units");
  std::string unit = in_lower_case(stated);
  if (unit.size() > 3 && unit.ends_with('s')) unit.pop_back();
  if (unit.ends_with("meter")) unit.replace(unit.size() - 2, 2, "re");
  for (const auto& [name, factor] : known) {
    if (unit == name) return factor;
  }
  throw Error(field.path() + " is in unknown units, " + stated);
}

double metres_per(const std::string& unit, const Node& field) {
  return factor_of(unit, field,
                   {{"m", 1},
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

double radians_in(const Node& field) {
  constexpr double degree = std::numbers::pi / 180;
  const double value = constant_in(field);
  if (value == 0) return 0;
  return value * factor_of(field.attribute("units"), field,
                           {{"rad", 1},
                            {"radian", 1},
                            {"mrad", 1e-3},
                            {"deg", degree},
                            {"degree", degree},
                            {"°", degree}});
}

Vector vector_attribute(const Node& field, const char* name) {
  const std::vector<double> parts = number_attributes(field.id(), name);
  if (parts.size() != 3) throw Error(field.path() + " has no " + name + " of three numbers");
  return {parts[0], parts[1], parts[2]};
}

// Rodrigues' formula.
Vector rotated(Vector v, Vector unit_axis, double angle) {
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
    const Vector axis = vector_attribute(field, "vector");
    const double angle = radians_in(field);
    if (angle == 0) return motion;
    for (Vector& v : motion.axes) v = rotated(v, axis * (1 / axis.length()), angle);
  } else {
    throw Error(field.path() + " is neither a translation nor a rotation");
  }
  return motion;
}

}  // namespace

double Vector::length() const { return std::sqrt(dot(*this)); }

double constant_in(const Node& field) {
  const std::vector<double> values = field.numbers();
  if (!field.found()) throw Error(field.path() + " is absent");
  if (values.empty() || !std::isfinite(values[0])) throw Error(field.path() + " holds no number");
  if (std::ranges::count(values, values[0]) != std::ssize(values)) {
    throw Error(field.path() + " changes from frame to frame");
  }
  return values[0];
}

double metres_in(const Node& field) {
  const double value = constant_in(field);
  return value == 0 ? 0 : value * metres_per(field.attribute("units"), field);
}

// The vector is taken as it is: some writers put the whole shift in it, with a value of 1.
Vector shift_of(const Node& translation) {
  const double size = metres_in(translation);
  return vector_attribute(translation, "vector") * size;
}

Vector offset_of(const Node& transformation) {
  if (number_attributes(transformation.id(), "offset").empty()) return {};
  const Vector offset = vector_attribute(transformation, "offset");
  if (offset.length() == 0) return {};
  const std::string unit = transformation.attribute("offset_units");
  return offset *
         metres_per(unit.empty() ? transformation.attribute("units") : unit, transformation);
}

Placement follow_chain(const Node& group, const std::string& target) {
  Placement total;
  Node from = group;
  std::string next = target;
  for (int steps = 0; !next.empty() && next != "."; ++steps) {
    if (steps > 4 * limits::link_depth) throw Error("its depends_on chain forms a cycle");
    Node field = from / next;
    if (!field.found()) field = from / ("/" + next);  // some writers drop the leading slash
    if (!field.is_dataset())
      throw Error("its depends_on chain leads to " + next + ", which is absent");
    const Placement motion = motion_of(field);
    total.origin = motion.place(total.origin);
    for (Vector& axis : total.axes) axis = motion.turn(axis);
    next = field.attribute("depends_on");
    from = field.parent();
  }
  return total;
}

}  // namespace ringsum::hdf5
