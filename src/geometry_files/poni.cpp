#include "geometry_files/poni.hpp"

#include <fmt/format.h>

#include "common/text.hpp"
#include "geometry/parallax.hpp"
#include "geometry_files/crystfel.hpp"
#include "geometry_files/detectors.hpp"
#include "geometry_files/goniometer.hpp"
#include "geometry_files/settings.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// pyFAI would go on with a distance of 1 m and the beam on a corner: a plausible, wrong pattern.
double required_length(Settings& poni, std::string_view key) {
  const auto length = poni.number(key);
  if (!length)
    poni.refuse(key, fmt::format("the geometry needs it, in metres, as in '{}: 0.1'", key));
  return *length;
}

double rotation(Settings& poni, std::string_view key, const Notify& notify) {
  const auto angle = poni.number(key);
  if (!angle) notify(fmt::format("{}: {} is missing, and taken as 0", poni.source(), key));
  return angle.value_or(0);
}

bool read_parallax(Settings& poni, const Geometry& geometry) {
  const std::string word = lower_case(poni.text("Parallax").value_or("false"));
  if (word == "false" || word == "0") return false;
  if (word != "true") poni.refuse("Parallax", "write True or False");
  if (!geometry.detector.is_flat()) {
    poni.refuse("Parallax", "the correction needs a flat detector; write False");
  }
  if (!geometry.detector.sensor) {
    poni.refuse(
        "Parallax",
        R"(the correction needs a sensor in Detector_config, such as "sensor": {"material": )"
        R"("Si", "thickness": 450e-6}. pyFAI leaves it off; for that, write False)");
  }
  if (!geometry.wavelength) poni.refuse("Parallax", "the correction needs a Wavelength");
  try {
    attenuation(geometry.detector.sensor->material, *geometry.wavelength);
  } catch (const InputError& error) {
    poni.refuse("Parallax", error.what());
  }
  return true;
}

Geometry standing_for(GeometrySource source, const Notify& notify) {
  const auto held = std::make_shared<const GeometrySource>(std::move(source));
  if (held->kind == GeometrySource::Kind::goniometer) return Goniometer(held, notify).fixed_part();
  crystfel::check(*held, notify);
  Geometry geometry;
  geometry.detector.name = "Panels";
  // Its flags need no input, and serve where no pixel is placed.
  geometry.detector.panels =
      std::make_shared<PanelSet>(PanelSet{{}, {}, crystfel::parse(*held).values});
  geometry.source = held;
  geometry.is_complete = false;
  return geometry;
}

}  // namespace

std::optional<double> read_wavelength(Settings& settings) {
  const auto wavelength = settings.number("Wavelength");
  if (wavelength && *wavelength <= 0)
    settings.refuse("Wavelength", "it must be above 0, in metres");
  if (wavelength && *wavelength > longest_wavelength) {
    settings.refuse("Wavelength",
                    fmt::format("it must be in metres; if this is in angstroms, write {:.12g}",
                                *wavelength * 1e-10));
  }
  return wavelength;
}

Settings poni_settings(std::string_view bytes, const std::filesystem::path& origin) {
  const std::string text = plain_text(bytes);
  const auto refusal = [&](std::string_view cause) {
    return InputError(fmt::format("{}: {}", origin.string(), cause));
  };
  if (trim(text).empty()) throw refusal("the PONI file is empty");
  if (text.find('\0') != std::string::npos) throw refusal("this is binary data, not a PONI file");
  if (text.find("!!python/") != std::string::npos) {
    throw refusal(
        "this is YAML holding Python objects, not a PONI file; save the calibration from pyFAI");
  }
  const bool is_json = trim(text).starts_with('{') || text.find("\"trans_function\"") != text.npos;
  if (!is_json) return Settings::from_lines(text, origin.string());
  Settings settings = Settings::from_json(text, origin.string());
  // An integration set-up holds its geometry under this key.
  if (settings.text("poni").value_or("").starts_with('{')) return settings.object("poni");
  return settings;
}

bool is_other_than_poni(const Settings& settings) {
  return settings.has("trans_function") || settings.has("source_text");
}

Geometry read_geometry(Settings& settings, const std::filesystem::path& origin,
                       const Notify& notify) {
  if (settings.has("trans_function")) {
    settings.refuse("this is a goniometer's calibration, not one geometry; give it with --poni");
  }
  if (settings.number("poni_version").value_or(1) > 3) {
    settings.refuse("poni_version", "only versions 1 to 3 are supported");
  }
  Geometry geometry;
  const char* distance = settings.has("dist") && !settings.has("Distance") ? "dist" : "Distance";
  geometry.distance = required_length(settings, distance);
  if (geometry.distance <= 0) settings.refuse(distance, "it must be above 0, in metres");
  geometry.poni1 = required_length(settings, "Poni1");
  geometry.poni2 = required_length(settings, "Poni2");
  geometry.rot1 = rotation(settings, "Rot1", notify);
  geometry.rot2 = rotation(settings, "Rot2", notify);
  geometry.rot3 = rotation(settings, "Rot3", notify);
  geometry.wavelength = read_wavelength(settings);
  geometry.detector = read_detector(settings, geometry.distance, origin, notify);
  geometry.parallax = read_parallax(settings, geometry);
  return geometry;
}

Geometry read_poni(const std::filesystem::path& path, const Notify& notify) {
  Geometry geometry = read_geometry_file(path, notify);
  if (geometry.is_complete) return geometry;
  throw InputError(path.string() + " is a .geom or a goniometer's file, which only --poni takes");
}

Geometry read_geometry_file(const std::filesystem::path& path, const Notify& notify) {
  return parse_poni(read_small_file(path, "PONI file"), path, notify);
}

Geometry parse_poni(std::string_view text, const std::filesystem::path& origin,
                    const Notify& notify, Notes notes) {
  using Kind = GeometrySource::Kind;
  const std::string plain = plain_text(text);
  if (!trim(plain).starts_with('{') && crystfel::recognises(plain)) {
    return standing_for({Kind::crystfel, origin, plain}, notify);
  }
  Settings poni = poni_settings(text, origin);
  if (poni.has("trans_function")) return standing_for({Kind::goniometer, origin, plain}, notify);
  if (poni.has("source_text")) {  // as format_poni writes it
    const std::string inner = plain_text(poni.text("source_text").value_or(""));
    const auto kind = crystfel::recognises(inner) ? Kind::crystfel : Kind::goniometer;
    return standing_for({kind, poni.text("source_path").value_or(""), inner}, notify);
  }
  poni.refuses_notes = notes == Notes::refuse;
  Geometry geometry = read_geometry(poni, origin, notify);
  if (const int blocks = poni.times_given("Poni1"); blocks > 1) {
    notify(fmt::format("{} holds {} calibrations; using the last", poni.source(), blocks));
  }
  judge_stray_poni_keys(poni, notify);
  return geometry;
}

Shape stacked_shape(const Geometry& geometry) {
  if (geometry.is_complete || geometry.source->kind != GeometrySource::Kind::crystfel) {
    return geometry.detector.shape.value_or(Shape{});
  }
  return crystfel::parse(*geometry.source).stacked_shape();
}

std::string format_poni(const Geometry& geometry) {
  if (!geometry.is_complete) {
    return fmt::format(R"({{"source_path": {}, "source_text": {}}})",
                       json_string(std::filesystem::absolute(geometry.source->path).string()),
                       json_string(geometry.source->text));
  }
  std::string text = fmt::format(
      "poni_version: {}\n{}Distance: {}\nPoni1: {}\nPoni2: {}\nRot1: {}\nRot2: {}\nRot3: {}\n",
      geometry.parallax ? "3" : "2.1", format_detector(geometry.detector), geometry.distance,
      geometry.poni1, geometry.poni2, geometry.rot1, geometry.rot2, geometry.rot3);
  if (geometry.wavelength) text += fmt::format("Wavelength: {}\n", *geometry.wavelength);
  if (geometry.parallax) text += "Parallax: True\n";
  return text;
}

}  // namespace ringsum
