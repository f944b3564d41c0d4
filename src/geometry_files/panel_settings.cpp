// Panels in a PONI file's Detector_config, so that any geometry can be recorded and read back.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/limits.hpp"
#include "common/text.hpp"
#include "geometry/panels.hpp"
#include "geometry_files/detectors.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr std::pair<const char*, double ValueLimits::*> limit_keys[] = {
    {"flag_lessthan", &ValueLimits::lowest},
    {"flag_morethan", &ValueLimits::highest},
    {"max_adu", &ValueLimits::saturation}};

bool is_pixel_count(double number) {
  return number >= 0 && number <= limits::frame_pixels && number == std::floor(number);
}

Shape read_pair(Settings& settings, std::string_view key) {
  const std::vector<double> pair = settings.numbers(key);
  if (pair.size() != 2 || !std::ranges::all_of(pair, is_pixel_count) ||
      pair[0] * pair[1] > limits::frame_pixels) {
    settings.refuse(
        key, fmt::format("expected [rows, columns], within {} pixels", limits::frame_pixels));
  }
  return {static_cast<int64_t>(pair[0]), static_cast<int64_t>(pair[1])};
}

Vector3 read_vector(Settings& settings, std::string_view key) {
  const std::vector<double> parts = settings.numbers(key);
  if (parts.size() != 3 || !std::isfinite(parts[0] + parts[1] + parts[2])) {
    settings.refuse(key, "expected [x, y, height], in metres");
  }
  return {parts[0], parts[1], parts[2]};
}

std::string format_vector(Vector3 v) {
  return fmt::format("[{}, {}, {}]", v.x + 0.0, v.y + 0.0, v.z + 0.0);  // JSON reads -0 as 0
}

// "masked" has the lengths of runs of pixels in storage order, kept and masked by turns.
void read_runs(Settings& config, Mask& mask) {
  const std::string runs = config.text("masked").value_or("");
  int64_t start = 0;
  bool is_masked = false;
  for (const std::string_view word : split_words(runs, " ")) {
    const double length = parse_number(word).value_or(-1);
    if (!is_pixel_count(length) || start + length > mask.shape.pixels()) {
      config.refuse("masked", "expected lengths of runs, which end within the frame");
    }
    if (is_masked) std::fill_n(mask.values.begin() + start, static_cast<int64_t>(length), 1);
    start += static_cast<int64_t>(length);
    is_masked = !is_masked;
  }
}

std::string format_runs(const Mask& mask) {
  std::string runs;
  const auto end = mask.values.end();
  for (auto kept = mask.values.begin(), masked = kept; (masked = std::find(kept, end, 1)) != end;) {
    const auto next = std::find(masked, end, 0);
    runs += fmt::format("{}{} {}", runs.empty() ? "" : " ", masked - kept, next - masked);
    kept = next;
  }
  return runs;
}

}  // namespace

Detector read_panels(Settings& config) {
  const Shape frame = read_pair(config, "max_shape");
  std::vector<Panel> panels;
  for (const std::string& item : config.list("panels")) {
    Settings panel = Settings::from_json(item, config.source() + ": panels");
    panels.push_back({std::to_string(panels.size()), read_pair(panel, "origin"),
                      read_pair(panel, "size"), read_vector(panel, "corner"),
                      read_vector(panel, "slow"), read_vector(panel, "fast")});
    if (const std::string keys = panel.unused_keys(); !keys.empty()) {
      panel.refuse("unknown keys: " + keys);
    }
  }
  PanelSet set;
  try {
    set = fit_panels(std::move(panels), frame);
  } catch (const InputError& error) {
    config.refuse(error.what());
  }
  read_runs(config, set.mask);
  for (const auto& [key, limit] : limit_keys) {
    set.values.*limit = config.number(key).value_or(set.values.*limit);
  }
  set.values.dummy = config.number("flag_equal");
  config.integer("orientation", 3, 3);
  return panel_detector(std::move(set));
}

std::string format_panels(const PanelSet& set) {
  std::string text = fmt::format(R"("max_shape": [{}, {}], "panels": [)", set.mask.shape.rows,
                                 set.mask.shape.columns);
  for (const Panel& panel : set.panels) {
    text += fmt::format(
        R"({}{{"origin": [{}, {}], "size": [{}, {}], "corner": {}, "slow": {}, "fast": {}}})",
        &panel == set.panels.data() ? "" : ", ", panel.origin.rows, panel.origin.columns,
        panel.size.rows, panel.size.columns, format_vector(panel.corner), format_vector(panel.slow),
        format_vector(panel.fast));
  }
  text += fmt::format(R"(], "masked": "{}")", format_runs(set.mask));
  const auto add = [&](const char* key, double value) {
    if (std::isfinite(value)) text += fmt::format(R"(, "{}": {})", key, value + 0.0);
  };
  for (const auto& [key, limit] : limit_keys) add(key, set.values.*limit);
  add("flag_equal", set.values.dummy.value_or(NAN));
  return text;
}

}  // namespace ringsum
