#include "options/record.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/reference.hpp"

namespace ringsum {
namespace {

using Words = std::vector<std::string>;

// What the recorded arguments call the recorded geometry.
constexpr const char* geometry_file = "geometry.poni";

class Recorder {
 public:
  void flag(const std::string& name, bool on) {
    setting(name, on);
    recorded.fingerprint.push_back(fmt::format("--{}: {}", name, on ? "on" : "off"));
    if (on) argument(name, {});
  }

  template <class T>
  void value(const std::string& name, const std::optional<T>& value) {
    if (!value) return absent(name);
    setting(name, *value);
    given(name, {fmt::format("{}", *value)});
  }

  template <class T>
  void value(const std::string& name, const T& plain) {
    value(name, std::optional(plain));
  }

  template <class T>
  void pair(const std::string& name, T first, T second) {
    setting(name, std::vector{first, second});
    given(name, {fmt::format("{}", first), fmt::format("{}", second)});
  }

  void range(const std::string& name, const std::optional<Range>& range) {
    range ? pair(name, range->low, range->high) : absent(name);
  }

  void absent(const std::string& name) {
    recorded.fingerprint.push_back(fmt::format("--{}: none", name));
  }

  void files(const std::string& name, Words inputs) {
    std::erase(inputs, "");
    if (inputs.empty()) return;
    std::ranges::transform(inputs, inputs.begin(), absolute_input);
    for (const std::string& input : inputs) argument(name, {input});
    setting(name, std::move(inputs));
  }

  void setting(std::string name, Setting::Value value) {
    // NeXus reserves the endings _mask and _offset.
    if (name == "no-file-mask") name = "file_mask_ignored";
    if (name == "flip-mask") name = "mask_flipped";
    if (name == "invert-mask") name = "mask_inverted";
    if (name == "polarization-offset") name = "polarization_angle";
    std::ranges::replace(name, '-', '_');
    recorded.settings.push_back({std::move(name), std::move(value)});
  }

  void argument(const std::string& name, const Words& words) {
    recorded.arguments.push_back("--" + name);
    recorded.arguments.insert(recorded.arguments.end(), words.begin(), words.end());
  }

  RecordedOptions recorded;

 private:
  void given(const std::string& name, const Words& words) {
    argument(name, words);
    recorded.fingerprint.push_back(fmt::format("--{}: {}", name, fmt::join(words, " ")));
  }
};

void record_inputs(const Options& options, Recorder& recorder) {
  Words inputs = options.inputs;
  std::ranges::transform(inputs, inputs.begin(), absolute_input);
  recorder.recorded.arguments = inputs;
  recorder.setting("inputs", std::move(inputs));
  if (!options.poni.empty()) recorder.setting("poni", absolute_input(options.poni));
  if (!options.config.empty()) recorder.setting("config", absolute_input(options.config));
  if (!options.poni.empty() || options.geometry) recorder.argument("poni", {geometry_file});
  recorder.flag("flip-rows", options.flip_rows);
}

void record_scan(const Options& options, Recorder& recorder) {
  const FrameSlice& slice = options.frames;
  recorder.value("channel", options.channel);
  recorder.value("frames", fmt::format("{}:{}:{}", slice.start,
                                       slice.stop ? std::to_string(*slice.stop) : "", slice.step));
  recorder.value("sum", options.sum);
  options.map ? recorder.pair("map", options.map->slow, options.map->fast) : recorder.absent("map");
  recorder.flag("snake", options.snake);
  if (const Words names = trusted(options.trust); !names.empty()) {
    recorder.value("trust", fmt::format("{}", fmt::join(names, ",")));
  }
}

void record_binning(const Options& options, Recorder& recorder) {
  recorder.value("unit", options.unit);
  recorder.value("bins", options.bins);
  recorder.value("azimuthal-bins", options.azimuthal_bins);
  recorder.flag("with-1d", options.with_1d);
  recorder.value("split", std::string(split_names[static_cast<int>(options.split)]));
  recorder.range("radial-range", options.radial_range);
  recorder.range("azimuth-range", options.azimuth_range);
  recorder.flag("centre-sectors", options.centre_sectors);
}

void record_corrections(const Options& options, Recorder& recorder) {
  recorder.files("mask", options.masks);
  recorder.flag("flip-mask", options.flip_mask);
  recorder.flag("invert-mask", options.invert_mask);
  recorder.flag("no-file-mask", !options.use_file_mask);
  if (!options.detector_gaps) recorder.flag("no-detector-gaps", true);
  recorder.files("dark", options.darks);
  recorder.files("flat", options.flats);
  recorder.files("absorption", {options.absorption});
  recorder.flag("no-solid-angle", !options.solid_angle);
  recorder.value("polarization", options.polarization);
  recorder.value("polarization-offset", options.polarization_offset);
  recorder.value("dummy", options.dummy);
  recorder.value("dummy-tolerance", options.dummy_tolerance);
  recorder.value("overloads", std::string(overloads_names[static_cast<int>(options.overloads)]));
  if (!options.monitor_values.empty()) {
    recorder.value("monitor", std::string("<array>"));
  } else if (options.monitor.empty()) {
    recorder.absent("monitor");
  } else {
    const bool names_file = plain_reference(options.monitor).find("::") != std::string::npos;
    recorder.value("monitor", names_file ? absolute_input(options.monitor) : options.monitor);
  }
  recorder.value("normalization", options.normalization);
}

void record_statistics(const Options& options, Recorder& recorder) {
  const ErrorModel errors = options.variance.empty() ? options.errors : ErrorModel::variance;
  recorder.value("errors", std::string(error_model_names[static_cast<int>(errors)]));
  recorder.files("variance", {options.variance});
  recorder.value("sigma-clip", options.sigma_clip);
  recorder.value("clip-iterations", int64_t{options.clip_iterations});
  recorder.range("percentile", options.percentile);
  recorder.value("empty", double{options.empty});
  recorder.flag("like-pyfai", options.like_pyfai);
}

}  // namespace

RecordedOptions record_options(const Options& options) {
  Recorder recorder;
  record_inputs(options, recorder);
  record_scan(options, recorder);
  record_binning(options, recorder);
  record_corrections(options, recorder);
  record_statistics(options, recorder);
  return std::move(recorder.recorded);
}

void set_trust(Trust& trust, const std::string& name) {
  Words known;
  for (const auto& [its_name, field] : trust_names) {
    known.emplace_back(its_name);
    if (name == its_name) trust.*field = true;
  }
  if (std::ranges::count(known, name) == 0) {
    throw InputError(fmt::format("--trust takes {}, not '{}'", fmt::join(known, ", "), name));
  }
}

std::vector<std::string> trusted(const Trust& trust) {
  Words names;
  for (const auto& [name, field] : trust_names) {
    if (trust.*field) names.emplace_back(name);
  }
  return names;
}

std::string absolute_input(const std::string& input) {
  if (input.starts_with("<array")) return input;  // what Python calls an image in memory
  const std::string name = plain_reference(input);
  return name.starts_with('/') ? name : (std::filesystem::current_path() / name).string();
}

}  // namespace ringsum
