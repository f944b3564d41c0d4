#include "run/further_detectors.hpp"

#include <fmt/format.h>

#include <set>
#include <string_view>

#include "common/input_file.hpp"
#include "common/text.hpp"
#include "geometry_files/settings.hpp"
#include "options/config.hpp"
#include "options/meaning.hpp"
#include "options/table.hpp"
#include "ringsum/error.hpp"
#include "run/file_job.hpp"
#include "run/load_geometry.hpp"
#include "source/memory_source.hpp"

namespace ringsum {
namespace {

// What the rows mean, so all detectors have it in common.
constexpr std::string_view common_flags[] = {
    "unit",           "bins",        "log-bins",     "bin-edges",     "azimuthal-bins",
    "with-1d",        "split",       "radial-range", "azimuth-range", "centre-sectors",
    "second-unit",    "second-bins", "second-range", "sector",        "roi",
    "no-solid-angle", "errors",      "sigma-clip",   "percentile",    "like-pyfai"};

// What fits the pixels or the place of one detector only.
constexpr std::string_view flags_of_one_detector[] = {
    "poni", "fit2d", "detector",   "pixel-size", "camera",  "channel",   "mask",
    "dark", "flat",  "absorption", "variance",   "regions", "flip-mask", "invert-mask"};

void copy_option(std::string_view name, const Options& from, Options& to) {
  const Option& option = find_option(name);
  option.set(to, option.get(from));
}

bool is_pyfai_config(const std::filesystem::path& file) {
  const std::string text = plain_text(read_small_file(file, "geometry"));
  return trim(text).starts_with('{') &&
         !Settings::from_json(text, file.string()).has("trans_function");
}

// Only the geometry and the corrections.
Options read_corrections(const std::filesystem::path& file, const Notify& notify) {
  Options stated;
  apply_config(file, stated, notify,
               {"bins", "azimuthal-bins", "unit", "radial-range", "azimuth-range", "split",
                "errors", "sigma-clip"});
  return stated;
}

// A factor or a dummy that came from the first detector's own JSON is not the job's.
void drop_firsts_own(const Options& first, Options& own) {
  if (first.config.empty() || (first.normalization == 1 && !first.dummy)) return;
  const Options its = read_corrections(first.config, [](const std::string&) {});
  if (its.normalization == first.normalization) own.normalization = 1;
  if (its.dummy != first.dummy) return;
  own.dummy.reset();
  own.dummy_tolerance = 0;
}

void take_config(const std::filesystem::path& file, const Options& first, Options& own,
                 const Notify& notify) {
  const Options stated = read_corrections(file, notify);
  if (!stated.geometry) throw InputError(file.string() + " has no geometry");
  own.geometry = stated.geometry;
  own.masks = stated.masks;
  own.darks = stated.darks;
  own.flats = stated.flats;
  own.solid_angle = first.solid_angle && stated.solid_angle;
  drop_firsts_own(first, own);
  own.normalization *= stated.normalization;
  if (stated.dummy) {
    own.dummy = stated.dummy;
    own.dummy_tolerance = stated.dummy_tolerance;
  }
  if (stated.polarization) {
    own.polarization = stated.polarization;
    own.polarization_offset = stated.polarization_offset;
  }
  if (!stated.monitor.empty()) copy_option("monitor", stated, own);
}

Options options_from_file(const Options& first, const std::filesystem::path& file,
                          const Notify& notify) {
  Options own = first;
  for (const std::string_view name : flags_of_one_detector) find_option(name).set(own, {});
  own.geometry = nullptr;
  if (is_pyfai_config(file)) {
    take_config(file, first, own, notify);
    return own;
  }
  if (file.empty()) throw InputError("it has no geometry");
  own.poni = file;
  hold_geometry(own, notify);
  if (!first.masks.empty() || !first.darks.empty() || !first.flats.empty() ||
      !first.absorption.empty()) {
    notify(fmt::format(
        "the masks and correction images are the first detector's alone; to give the other its "
        "own, name a pyFAI JSON in place of {}",
        file.string()));
  }
  return own;
}

Options options_from_caller(const Options& first, Options own) {
  if (own.unit.empty()) own.unit = first.unit;
  if (monitors_of(own).empty()) {
    copy_option("monitor", first, own);
    own.monitor_range = first.monitor_range;
  }
  own.frames = first.frames;
  own.per_steradian = first.per_steradian;
  return own;
}

void check_alike(const Options& first, const Options& own) {
  for (const std::string_view name : common_flags) {
    const Option& option = find_option(name);
    if (same_values(option.get(first), option.get(own))) continue;
    throw InputError(option.flag() + " is not as for the first detector, so their sums do not add");
  }
  const auto require_of_all = [](bool first_has, bool has, const char* flag, const char* remedy) {
    if (first_has == has) return;
    throw InputError(
        fmt::format("{} is given for only one of it and the first detector; {}", flag, remedy));
  };
  const char* in_python = "ringsum.Merged and the C++ library take an image for each";
  require_of_all(!first.variance.empty(), !own.variance.empty(), "--variance", in_python);
  require_of_all(!first.regions.empty(), !own.regions.empty(), "--regions", in_python);
  require_of_all(first.polarization.has_value(), own.polarization.has_value(), "--polarization",
                 "give it for all");
  require_of_all(!monitors_of(first).empty(), !monitors_of(own).empty(), "--monitor",
                 "give it for all");
  if (!first.also.empty() || !own.also.empty()) {
    throw InputError("the mask of --also fits one detector only, so make a run for each JSON");
  }
}

}  // namespace

Options further_options(const Options& first, const MergedDetector& detector,
                        const Notify& notify) {
  Options own = detector.options ? options_from_caller(first, *detector.options)
                                 : options_from_file(first, detector.geometry, notify);
  if (!detector.input.empty() || !detector.options) own.inputs = {detector.input};
  own.merge_with.clear();
  check_alike(first, own);
  return own;
}

std::shared_ptr<const Source> open_further(const MergedDetector& detector, const Options& own,
                                           const Observer& observer) {
  if (detector.frames) {
    return std::make_shared<MemorySource>(*detector.frames, own.use_file_mask, own.trust);
  }
  if (own.inputs.empty() || own.inputs[0].empty()) throw InputError("no input is given");
  return open_source(source_options(own), observer.notify, observer.warn);
}

}  // namespace ringsum
