#include "run/load_binning.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <variant>

#include "common/input_name.hpp"
#include "common/limits.hpp"
#include "options/check.hpp"
#include "options/config.hpp"
#include "ringsum/error.hpp"
#include "source/images/number_list.hpp"

namespace ringsum {
namespace {

Range centred_sectors(int64_t sectors) {
  const int64_t below_zero = sectors / 2;
  const double low = -(static_cast<double>(below_zero) + 0.5) * 360 / static_cast<double>(sectors);
  return {low, low + 360};
}

std::vector<double> load_edges(const Options& options) {
  const bool is_file = !options.bin_edges.empty();
  if (!is_file && options.bin_edge_values.empty()) return {};
  std::vector<double> edges =
      is_file ? read_number_list(options.bin_edges, "list of bin edges") : options.bin_edge_values;
  const auto refuse = [&](const std::string& fault) {
    throw InputError(
        fmt::format("the bin edges{} {}", is_file ? " in " + options.bin_edges : "", fault));
  };
  if (edges.size() < 2) refuse("must be at least two numbers");
  if (std::ssize(edges) > limits::bins + 1) {
    refuse(fmt::format("are past the limit of {} bins", limits::bins));
  }
  for (size_t at = 0; at < edges.size(); ++at) {
    if (!std::isfinite(edges[at])) refuse(fmt::format("must be finite, but one is {}", edges[at]));
    if (at > 0 && edges[at] <= edges[at - 1]) {
      refuse(fmt::format("must rise, but {} follows {}", edges[at], edges[at - 1]));
    }
  }
  return edges;
}

void check_labels(const SharedImage<float>& regions, const std::string& name) {
  if (regions.empty()) return;
  const auto is_label = [](float value) { return value >= 0 && value == std::floor(value); };
  if (const auto wrong = std::ranges::find_if_not(regions.values, is_label);
      wrong != regions.values.end()) {
    const int64_t pixel = wrong - regions.values.begin();
    throw InputError(fmt::format(
        "the regions {} hold {} at row {}, column {}: labels are whole numbers from 1 up, and 0 is "
        "no region",
        name, *wrong, pixel / regions.shape.columns, pixel % regions.shape.columns));
  }
  if (std::ranges::max(regions.values) == 0) {
    throw InputError(fmt::format("the regions {} are all 0: labels start at 1", name));
  }
}

double radians_of(const PerFrame& degrees, const char* flag) {
  if (std::holds_alternative<std::monostate>(degrees)) return 0;
  if (const double* one = std::get_if<double>(&degrees)) return *one * std::numbers::pi / 180;
  throw InputError(fmt::format("{} must be one number here, not one for each frame", flag));
}

// It keeps the run's band of the second coordinate, but no sectors or regions.
Subentry roi_of(const Roi& roi, const Recipe& recipe) {
  Binning binning;
  binning.unit = recipe.binning.unit;
  binning.radial_bins = 1;
  binning.radial_range = roi.range;
  binning.is_roi = true;
  binning.second_unit = recipe.binning.second_unit;
  binning.second_range = recipe.binning.second_range;
  binning.split = recipe.binning.split;
  return {roi.name, std::move(binning), recipe.corrections.mask, recipe.statistics};
}

// A variance image is the error model of every reduction, as it is beside --config.
Options read_further(const std::filesystem::path& config, const Options& run,
                     const Notify& notify) {
  Options own;
  std::set<std::string> shared = {
      "poni",          "dark",           "flat",         "no-solid-angle",
      "normalization", "monitor",        "polarization", "polarization-offset",
      "dummy",         "dummy-tolerance"};
  if (!run.variance.empty()) shared.insert("variance");
  own.variance = run.variance;
  own.empty = run.empty;
  own.flip_rows = run.flip_rows;
  own.flip_mask = run.flip_mask;
  own.trust = run.trust;
  apply_config(config, own, notify, shared);
  try {
    check_settings(own);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", config.string(), error.what()));
  }
  notify(
      fmt::format("{} gives only bins, mask and statistics; its geometry and corrections are "
                  "not used",
                  config.string()));
  return own;
}

}  // namespace

Binning load_binning(const Options& options, SharedImage<float> regions) {
  check_labels(regions, options.regions);
  Binning binning;
  binning.unit = find_unit(options.unit);
  binning.radial_bins = options.bins;
  binning.radial_range = options.radial_range;
  binning.logarithmic = options.log_bins;
  binning.edges = load_edges(options);
  if (options.second_unit.empty()) {
    binning.second_bins = options.azimuthal_bins;
    binning.second_range =
        options.centre_sectors ? centred_sectors(options.azimuthal_bins) : options.azimuth_range;
  } else {
    binning.second_unit = find_unit(options.second_unit);
    binning.second_bins = options.second_bins;
    binning.second_range = options.second_range;
  }
  binning.with_1d = options.with_1d;
  binning.sectors = options.sectors;
  binning.regions = std::move(regions);
  binning.split = options.split;
  return binning;
}

Statistics statistics_of(const Options& options) {
  Statistics statistics;
  statistics.errors = options.variance.empty() ? options.errors : ErrorModel::variance;
  if (options.sigma_clip) statistics.sigma_clip = {*options.sigma_clip, options.clip_iterations};
  statistics.percentile = options.percentile;
  statistics.empty = options.empty;
  return statistics;
}

SampleAngles sample_angles_of(const Options& options) {
  return {radians_of(options.incident_angle, "--incident-angle"),
          radians_of(options.tilt_angle, "--tilt-angle"), options.sample_orientation};
}

Unit unit_of(const FurtherReduction& further, const Options& options) {
  return find_unit(read_further(further.config, options, [](const std::string&) {}).unit);
}

std::vector<Subentry> load_subentries(
    const Options& options, const Recipe& recipe,
    const std::function<SharedImage<uint8_t>(const Options&)>& load_mask, const Notify& notify) {
  std::vector<Subentry> subentries;
  subentries.reserve(options.rois.size() + options.also.size());
  for (const Roi& roi : options.rois) subentries.push_back(roi_of(roi, recipe));
  for (const FurtherReduction& further : options.also) {
    const Options own = read_further(further.config, options, notify);
    subentries.push_back({further.name, load_binning(own),
                          own.masks.empty() ? recipe.corrections.mask : load_mask(own),
                          statistics_of(own)});
    for (const std::string& mask : own.masks) {
      subentries.back().files_read.push_back(parse_input_name(mask).file);
    }
  }
  return subentries;
}

}  // namespace ringsum
