// Keys of a geometry that nothing has read. A note is harmless; a misspelt setting is not.
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "common/text.hpp"
#include "geometry_files/settings.hpp"

namespace ringsum {
namespace {

using Names = std::span<const std::string_view>;

constexpr std::string_view poni_number_keys[] = {
    "Rot1", "Rot2", "Rot3", "Distance", "Poni1", "Poni2", "Wavelength", "PixelSize1", "PixelSize2"};
constexpr std::string_view poni_text_keys[] = {"Detector", "Detector_config", "SplineFile",
                                               "Parallax"};
constexpr std::string_view detector_config_keys[] = {"pixel1",  "pixel2",    "orientation",
                                                     "binning", "max_shape", "module_size",
                                                     "sensor",  "splineFile"};

// What a value begins with tells a setting from a note.
bool is_number(std::string_view value) {
  return parse_number(value.substr(0, value.find_first_of(" \t#,;"))).has_value();
}

bool is_prose(std::string_view value) {
  const std::string word = lower_case(value);
  return !is_number(value) && !value.starts_with('[') && !value.starts_with('{') &&
         word != "true" && word != "false";
}

std::optional<std::string_view> resembled(std::string_view key, Names names) {
  constexpr size_t longest = 64, most_slips = 2;
  const std::string plain = letters_and_digits(key.substr(0, longest));
  const auto slips = [&](std::string_view name) {
    return edit_distance(plain, letters_and_digits(name));
  };
  const std::string_view nearest = *std::ranges::min_element(names, {}, slips);
  return slips(nearest) <= most_slips ? std::optional(nearest) : std::nullopt;
}

// The key of a PONI file that was probably meant.
std::optional<std::string_view> meant(const Settings& poni, std::string_view key,
                                      std::string_view value) {
  const std::string plain = letters_and_digits(key);
  if (is_number(value)) {
    if (const auto name = resembled(key, poni_number_keys)) return name;
    const bool lacks_rotation = !poni.has("Rot1") || !poni.has("Rot2") || !poni.has("Rot3");
    const bool is_angle = plain.starts_with("rot") || plain.starts_with("tilt");
    if (is_angle && lacks_rotation) return "Rot1, Rot2 or Rot3";
  }
  if (plain.starts_with("spline") && !poni.has("SplineFile")) return "SplineFile";
  if (plain.starts_with("parallax")) return "Parallax";
  const auto name = resembled(key, poni_text_keys);
  return name && (!poni.has(*name) || plain == letters_and_digits(*name)) ? name : std::nullopt;
}

void point_out_notes(const Settings& settings, const Notify& notify) {
  if (const std::string keys = settings.unused_keys(); !keys.empty()) {
    if (settings.refuses_notes) settings.refuse("these keys are not geometry: " + keys);
    notify(fmt::format("{}: ignoring keys that are not geometry: {}", settings.source(), keys));
  }
}

}  // namespace

void judge_stray_poni_keys(const Settings& poni, const Notify& notify) {
  constexpr const char* if_note = "if it is a note, put # before it";
  for (const auto& [key, value] : poni.unused()) {
    if (const auto name = meant(poni, key, value)) {
      poni.refuse(fmt::format("the key {} is unknown: did you mean {}? Or, {}", in_quotes(key),
                              *name, if_note));
    }
    const auto name = resembled(key, std::span(detector_config_keys).subspan(2));
    if (name && !is_prose(value)) {
      poni.refuse(fmt::format("{} has no effect here: put \"{}\" in Detector_config. Or, {}",
                              in_quotes(key), *name, if_note));
    }
  }
  for (const std::string& line : poni.lines_without_key()) {
    const size_t end = std::min(line.find_first_of(" \t=,;"), line.size());
    const size_t start = std::min(line.find_first_not_of(" \t=,;", end), line.size());
    const std::string key = line.substr(0, end), value = line.substr(start);
    const bool is_assigned = line.find('=') < start || !is_prose(value);
    if (is_assigned && (meant(poni, key, value) || resembled(key, detector_config_keys))) {
      poni.refuse(fmt::format("the line {} has no colon: write KEY: VALUE. Or, {}", in_quotes(line),
                              if_note));
    }
  }
  point_out_notes(poni, notify);
}

void judge_stray_detector_keys(const Settings& config, const Notify& notify) {
  for (const auto& [key, value] : config.unused()) {
    const auto name = resembled(key, detector_config_keys);
    if (!name && is_prose(value) && !lower_case(key).starts_with("spline")) continue;
    config.refuse(
        fmt::format("the key {} is unknown: {}", in_quotes(key),
                    name ? fmt::format("did you mean {}?", *name) : "correct it, or remove it"));
  }
  point_out_notes(config, notify);
}

}  // namespace ringsum
