#include "geometry_files/goniometer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/text.hpp"
#include "geometry_files/detectors.hpp"
#include "geometry_files/poni.hpp"
#include "geometry_files/settings.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

struct PlacementKey {
  const char* key;
  double Geometry::*member;
  bool is_needed;
};

constexpr PlacementKey placement_keys[] = {
    {"dist_expr", &Geometry::distance, true}, {"poni1_expr", &Geometry::poni1, true},
    {"poni2_expr", &Geometry::poni2, true},   {"rot1_expr", &Geometry::rot1, false},
    {"rot2_expr", &Geometry::rot2, false},    {"rot3_expr", &Geometry::rot3, false}};

bool is_extended(Settings& function) {
  const std::string kind = function.text("content").value_or("GeometryTransformation");
  if (kind == "GeometryTransformation" || kind == "GeometryTranslation") return false;
  if (kind == "ExtendedTransformation") return true;
  function.refuse("content", "expected GeometryTransformation or ExtendedTransformation");
}

// Appends their values in the order of their places: motors, parameters, constants.
Formula::Variables read_variables(Settings& file, Settings& function,
                                  const std::vector<std::string>& motors,
                                  std::vector<double>& values) {
  Formula::Variables variables;
  const auto add = [&](const std::string& name, double value) {
    if (!std::isfinite(value)) function.refuse(in_quotes(name) + " is not a finite number");
    if (!variables.emplace(name, values.size()).second) {
      function.refuse(in_quotes(name) + " names two things; rename one");
    }
    values.push_back(value);
  };
  for (const std::string& name : motors) add(name, 0);
  const std::vector<std::string> names = function.list("param_names");
  const std::vector<double> parameters = file.numbers("param");
  if (parameters.size() != names.size()) {
    file.refuse("param",
                fmt::format("expected {} numbers, one for each of param_names", names.size()));
  }
  for (size_t i = 0; i < names.size(); ++i) add(names[i], parameters[i]);
  for (const auto& [name, value] : function.members("constants")) {
    add(name, parse_number(value).value_or(NAN));
  }
  const auto predefine = [&](const char* name, double value) {
    if (!variables.contains(name)) add(name, value);
  };
  predefine("pi", std::numbers::pi);
  if (is_extended(function)) {
    predefine("hc", 12.398419843320026);  // keV angstrom
    predefine("q", 1.602176634e-19);      // coulomb
  }
  return variables;
}

std::optional<Formula> read_formula(Settings& function, const char* key,
                                    const Formula::Variables& variables) {
  const auto text = function.text(key);
  if (!text) return std::nullopt;
  try {
    return Formula(*text, variables);
  } catch (const InputError& error) {
    function.refuse(key, error.what());
  }
}

}  // namespace

Goniometer::Goniometer(std::shared_ptr<const GeometrySource> source, const Notify& notify) {
  Settings file = Settings::from_json(source->text, source->path.string());
  const std::string version = file.text("content").value_or("");
  if (version != "Goniometer calibration v2" && version != "Goniometer calibration v1.1") {
    file.refuse("content", "expected 'Goniometer calibration v2', or v1.1");
  }
  Settings function = file.object("trans_function");
  motors_ =
      function.has("pos_names") ? function.list("pos_names") : std::vector<std::string>{"pos"};
  const Formula::Variables variables = read_variables(file, function, motors_, values_);
  for (const auto& [key, member, is_needed] : placement_keys) {
    if (auto formula = read_formula(function, key, variables)) {
      placement_.emplace_back(member, std::move(*formula));
    } else if (is_needed) {
      function.refuse(key, "the geometry needs that formula");
    }
  }
  if (is_extended(function)) wavelength_ = read_formula(function, "wavelength_expr", variables);
  if (const std::string keys = function.unused_keys(); !keys.empty()) {
    function.refuse("these keys mean nothing to this kind of transformation: " + keys);
  }

  if (!wavelength_) fixed_.wavelength = read_wavelength(file);
  fixed_.detector = read_detector(file, fixed_.distance, source->path, notify);
  fixed_.source = std::move(source);
  fixed_.is_complete = false;
  for (const char* key : {"param_names", "pos_names", "wavelength"}) file.ignore(key);
  judge_stray_poni_keys(file, notify);
}

std::optional<Geometry> Goniometer::at(std::span<const double> positions) const {
  if (positions.size() != motors_.size()) {
    throw InputError(fmt::format("{} has {} motors, not {}", fixed_.source->path.string(),
                                 motors_.size(), positions.size()));
  }
  std::vector<double> values = values_;
  std::ranges::copy(positions, values.begin());
  if (!std::ranges::all_of(positions, [](double value) { return std::isfinite(value); })) {
    return std::nullopt;
  }
  Geometry geometry = fixed_;
  geometry.is_complete = true;
  for (const auto& [member, formula] : placement_) {
    geometry.*member = formula.evaluate(values);
    if (!std::isfinite(geometry.*member)) return std::nullopt;
  }
  if (geometry.distance <= 0) return std::nullopt;
  if (!wavelength_) return geometry;
  const double wavelength = wavelength_->evaluate(values);
  if (!std::isfinite(wavelength) || wavelength <= 0) return std::nullopt;
  if (wavelength > longest_wavelength) {
    throw InputError(fmt::format(
        "{}: wavelength_expr gives {:g}, but must give metres; if that is in angstroms, multiply "
        "the formula by 1e-10",
        fixed_.source->path.string(), wavelength));
  }
  geometry.wavelength = wavelength;
  return geometry;
}

}  // namespace ringsum
