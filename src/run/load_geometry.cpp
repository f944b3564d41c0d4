#include "run/load_geometry.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "common/text.hpp"
#include "geometry/unit.hpp"
#include "geometry_files/crystfel.hpp"
#include "geometry_files/detectors.hpp"
#include "geometry_files/goniometer.hpp"
#include "geometry_files/poni.hpp"
#include "hdf5/node.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

bool stands_for(const Geometry* geometry, GeometrySource::Kind kind) {
  return geometry != nullptr && !geometry->is_complete && geometry->source->kind == kind;
}

Geometry fit2d_geometry(const Fit2dNumbers& numbers, const Options& options, const Notify& notify) {
  const double along_beam = numbers.distance / 1000;
  const double tilt = numbers.tilt * std::numbers::pi / 180;
  const double towards = numbers.tilt_plane * std::numbers::pi / 180;
  if (!(std::abs(numbers.tilt) < 90)) throw InputError("--fit2d's tilt must be under 90 degrees");

  Settings settings = Settings::from_lines("", "the detector of --fit2d");
  settings.set("Detector", options.detector);
  for (const char* key : {"pixel1", "pixel2"}) {
    if (options.pixel_size) settings.set(key, fmt::format("{}", *options.pixel_size));
  }
  Geometry geometry;
  geometry.distance = along_beam * std::cos(tilt);
  geometry.detector = read_detector(settings, geometry.distance, "", notify);
  if (geometry.detector.file && options.pixel_size) {
    throw InputError("a detector file has its own pixel size, so leave out --pixel-size");
  }
  const double aside = along_beam * std::sin(tilt);
  geometry.poni1 = numbers.centre_y * geometry.detector.pixel1 - aside * std::sin(towards);
  geometry.poni2 = numbers.centre_x * geometry.detector.pixel2 - aside * std::cos(towards);
  geometry.rot1 = -std::atan(std::tan(tilt) * std::cos(towards));
  geometry.rot2 = std::asin(std::sin(tilt) * std::sin(towards));
  geometry.rot3 = std::asin((std::cos(tilt) - 1) * std::sin(towards) * std::cos(towards) /
                            std::cos(geometry.rot2));
  for (double* angle : {&geometry.rot1, &geometry.rot2, &geometry.rot3}) *angle += 0.0;  // not -0
  return geometry;
}

// Those of the first dataset that can be opened; 0 if there is none.
int64_t stored_rows(const Source& source) {
  for (const SourcePart& part : source.parts()) {
    if (part.dataset.empty()) continue;
    const std::vector<int64_t> sizes = (hdf5::Node::root(part.file) / part.dataset).dimensions();
    if (sizes.size() >= 2) return sizes.end()[-2];
  }
  return 0;
}

bool needs_stated_wavelength(const Options& options) {
  const auto needs = [](const std::string& unit) {
    return !unit.empty() && find_unit(unit).needs_wavelength();
  };
  return std::holds_alternative<std::monostate>(options.wavelength) &&
         (needs(options.unit) || needs(options.second_unit));
}

Geometry goniometer_geometry(const Options& options) {
  // Its notices were given when it was first read.
  const Goniometer goniometer(options.geometry->source, [](const std::string&) {});
  const std::string file = options.geometry->source->path.string();
  const std::vector<std::string>& motors = goniometer.motors();
  for (const auto& given : options.motors) {
    if (std::ranges::find(motors, given.first) != motors.end()) continue;
    throw InputError(fmt::format("{} has no motor {}; its motors are {}", file,
                                 in_quotes(given.first), fmt::join(motors, ", ")));
  }
  std::vector<double> positions;
  for (const std::string& name : motors) {
    const auto given = options.motors.find(name);
    const double* position =
        given == options.motors.end() ? nullptr : std::get_if<double>(&given->second);
    if (position == nullptr) {
      throw InputError(fmt::format(
          "{} is a goniometer's calibration, which needs --motor {}=NUMBER", file, name));
    }
    positions.push_back(*position);
  }
  if (std::optional<Geometry> geometry = goniometer.at(positions)) return std::move(*geometry);
  throw InputError(
      fmt::format("{} gives no geometry at {}: a value is not finite, or the distance or "
                  "wavelength not above 0",
                  file, fmt::join(positions, ", ")));
}

double given_wavelength(const PerFrame& wavelength) {
  const double* metres = std::get_if<double>(&wavelength);
  if (metres == nullptr) throw InputError("--wavelength must be one number here");
  if (*metres <= longest_wavelength) return *metres;
  throw InputError(fmt::format("--wavelength is in metres; if {} is in angstroms, write {:.12g}",
                               *metres, *metres * 1e-10));
}

}  // namespace

void hold_geometry(Options& options, const Notify& notify) {
  if (!options.poni.empty()) {
    options.geometry = std::make_shared<Geometry>(read_geometry_file(options.poni, notify));
  } else if (options.fit2d) {
    options.geometry = std::make_shared<Geometry>(fit2d_geometry(*options.fit2d, options, notify));
  }
}

void apply_data_layout(const Options& options, SourceOptions& source) {
  if (!options.geometry) return;
  source.stacked_shape = options.geometry->detector.shape.value_or(Shape{});
  if (!stands_for(options.geometry.get(), GeometrySource::Kind::crystfel)) return;
  const crystfel::Description description = crystfel::parse(*options.geometry->source);
  source.stacked_shape = description.stacked_shape();
  source.modules = description.modules;
  source.dataset = description.dataset;
}

std::optional<StatedGeometry> geometry_from_input(const Options& options, const Source& source) {
  if (!options.geometry) return source.geometry();
  if (!stands_for(options.geometry.get(), GeometrySource::Kind::crystfel)) return std::nullopt;
  if (options.flip_rows)
    throw InputError("a .geom file is never upside down: leave out --flip-rows");
  const crystfel::Input input{source.shape(), stored_rows(source), source.files(),
                              needs_stated_wavelength(options), options.use_file_mask};
  return StatedGeometry{crystfel::place(options.geometry->source, input),
                        options.geometry->source->path.string()};
}

Geometry settle_geometry(const Options& options, const std::optional<StatedGeometry>& from_input,
                         const Notify& notify) {
  const bool has_motors = stands_for(options.geometry.get(), GeometrySource::Kind::goniometer);
  if (!has_motors && !options.motors.empty()) {
    throw InputError("--motor needs a goniometer's calibration as --poni");
  }
  if (from_input && !options.geometry) {
    notify(fmt::format(
        "no --poni is given, so the geometry is that of {}, which may not be "
        "calibrated: distance {:g} m{}",
        from_input->origin, from_input->distance,
        from_input->detector.panels
            ? ""
            : fmt::format(", PONI at ({:g}, {:g}) m", from_input->poni1, from_input->poni2)));
  }
  Geometry geometry = has_motors   ? goniometer_geometry(options)
                      : from_input ? static_cast<const Geometry&>(*from_input)
                                   : *options.geometry;
  if (!std::holds_alternative<std::monostate>(options.wavelength)) {
    geometry.wavelength = given_wavelength(options.wavelength);
  }
  return geometry;
}

}  // namespace ringsum
