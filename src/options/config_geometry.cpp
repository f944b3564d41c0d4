#include "options/config_geometry.hpp"

#include <fmt/format.h>

#include <cmath>

#include "common/text.hpp"
#include "geometry_files/poni.hpp"

namespace ringsum {
namespace {

constexpr const char* placement_keys[] = {"poni1", "poni2",      "rot1",     "rot2",
                                          "rot3",  "wavelength", "parallax", "poni_version"};
constexpr const char* detector_keys[] = {"detector", "detector_config", "pixel1", "pixel2",
                                         "splineFile"};

bool names_a_model(Settings& config) {
  return lower_case(config.text("detector").value_or("detector")) != "detector";
}

bool describes_a_detector(Settings& config) {
  return names_a_model(config) || config.has("pixel1") || config.has("pixel2") ||
         config.has("splineFile") || config.object("detector_config").has("pixel1") ||
         config.object("detector_config").has("splineFile");
}

bool has_distance(const Settings& config) { return config.has("dist") || config.has("distance"); }

bool is_blank(Settings& config) {
  for (const char* key : {"poni1", "poni2", "rot1", "rot2", "rot3", "wavelength"}) {
    if (config.has(key)) return false;
  }
  return !has_distance(config) && !describes_a_detector(config);
}

// The geometry under the key "poni", which may be blank.
Settings base_geometry(Settings& config, const std::filesystem::path& origin,
                       const Notify& notify) {
  const std::string poni = config.text("poni").value_or("{}");
  if (poni.starts_with('{'))
    return config.has("poni") ? config.object("poni") : Settings::from_lines("", config.source());
  if (const auto path = find_referenced_file(poni, origin, notify)) {
    return Settings::from_lines(format_poni(read_poni(*path, notify)), config.source());
  }
  // pyFAI's window saved the file's name beside the values that it had read from it.
  if (!has_distance(config)) config.refuse("poni", "there is no such file; --poni can name it");
  notify(fmt::format("{}: {} does not exist; using the geometry in this file alone",
                     config.source(), in_quotes(poni)));
  return Settings::from_lines("", config.source());
}

// As in pyFAI, loose keys win over the key "poni".
void overlay_loose_keys(Settings& config, Settings& geometry) {
  for (const char* key : {"dist", "distance"}) {
    if (const auto value = config.text(key)) geometry.set("Distance", *value);
  }
  for (const char* key : placement_keys) {
    if (const auto value = config.text(key)) geometry.set(key, *value);
  }
  if (!describes_a_detector(config)) return;
  for (const char* key : detector_keys) geometry.set(key, config.text(key).value_or(""));
  if (!names_a_model(config) && !config.has("detector_config")) return;
  geometry.set("pixel1", "");
  geometry.set("pixel2", "");
}

void point_out_unused_pixel_size(Settings& config, const Detector& detector, const Notify& notify) {
  for (auto [key, size] : {std::pair{"pixel1", detector.pixel1}, {"pixel2", detector.pixel2}}) {
    if (std::abs(config.number(key).value_or(size) - size) <= 1e-6 * size) continue;
    notify(fmt::format("{}: {} gives way to the detector's own, {}, as in pyFAI", config.source(),
                       key, size));
  }
}

}  // namespace

std::optional<Geometry> config_geometry(Settings& config, const std::filesystem::path& origin,
                                        const Notify& notify) {
  Settings settings = base_geometry(config, origin, notify);
  overlay_loose_keys(config, settings);
  if (is_blank(settings)) return std::nullopt;
  Geometry geometry = read_geometry(settings, origin, notify);
  for (const char* remark : {"dist", "calibrant", "image"}) settings.ignore(remark);
  if (const std::string keys = settings.unused_keys(); !keys.empty()) {
    settings.refuse(fmt::format("unknown settings: {}", keys));
  }
  point_out_unused_pixel_size(config, geometry.detector, notify);
  return geometry;
}

void ignore_geometry(Settings& config) {
  for (const char* key : {"poni", "dist", "distance"}) config.ignore(key);
  for (const char* key : placement_keys) config.ignore(key);
  for (const char* key : detector_keys) config.ignore(key);
}

}  // namespace ringsum
