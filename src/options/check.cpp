// The table holds the rules for one option, and which needs or excludes which. The rest are here.
#include "options/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "common/limits.hpp"
#include "geometry/unit.hpp"
#include "options/meaning.hpp"
#include "options/table.hpp"
#include "output/text_rows.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

void require(bool holds, std::string_view complaint) {
  if (!holds) throw InputError(std::string(complaint));
}

void check_numbers(const Option& option, const Values& values) {
  for (size_t use = 0; use < values.size(); use += option.words.size()) {
    std::vector<double> numbers;
    for (const Value& value : std::span(values).subspan(use, option.words.size())) {
      if (const auto* whole = std::get_if<int64_t>(&value)) numbers.push_back(double(*whole));
      if (const auto* real = std::get_if<double>(&value)) numbers.push_back(*real);
    }
    require(numbers.empty() || option.rule.holds(numbers),
            option.flag() + ' ' + option.rule.complaint);
  }
}

void check_declared(const Option& option, const Options& options) {
  const bool has_rules = option.rule.holds || !option.needs.empty() || !option.excludes.empty();
  if (!has_rules || !option.is_set(options)) return;
  if (option.rule.holds) check_numbers(option, option.get(options));
  if (!option.needs.empty() && !find_option(option.needs).is_set(options)) {
    throw InputError(fmt::format("{} needs --{}", option.flag(), option.needs));
  }
  if (!option.excludes.empty() && find_option(option.excludes).is_set(options)) {
    throw InputError(fmt::format("choose {} or --{}", option.flag(), option.excludes));
  }
}

bool is_given(const Options& options, std::string_view name) {
  return find_option(name).is_set(options);
}

using Names = std::initializer_list<std::string_view>;

void allow_one(const Options& options, Names names) {
  std::string_view first;
  for (const std::string_view name : names) {
    if (!is_given(options, name)) continue;
    if (!first.empty()) throw InputError(fmt::format("choose --{} or --{}", first, name));
    first = name;
  }
}

void refuse_any(const Options& options, Names names, std::string_view reason) {
  for (const std::string_view name : names) {
    if (is_given(options, name)) throw InputError(fmt::format("--{} {}", name, reason));
  }
}

bool is_fibre_unit(const std::string& name) { return !name.empty() && find_unit(name).is_fibre(); }

void check_geometry(const Options& options) {
  require(!options.fit2d || !options.detector.empty() || options.pixel_size,
          "--fit2d needs --detector or --pixel-size");
  const bool is_fibre = is_fibre_unit(options.unit);
  if (!is_fibre_unit(options.second_unit) && !is_fibre) {
    refuse_any(options, {"incident-angle", "tilt-angle", "sample-orientation"},
               "needs a fibre unit, such as qip_nm^-1, in --unit or --second-unit");
  }
}

// A range of a periodic unit runs upwards, and may wrap.
void check_range(std::string_view flag, const std::optional<Range>& range, const Unit& unit) {
  if (!range) return;
  const double span = (range->high - range->low) / unit.scale;
  if (unit.periodic() ? span != 0 && std::abs(span) <= 2 * std::numbers::pi + 1e-11
                      : span > 0 && std::isfinite(span)) {
    return;
  }
  throw InputError(
      fmt::format("{} takes two finite numbers, {}", flag,
                  unit.periodic() ? "different and at most a turn apart" : "the lower first"));
}

void check_first_axis(const Options& options, const Unit& unit) {
  allow_one(options, {"bins", "bin-edges"});
  require(options.bin_edges.empty() || options.bin_edge_values.empty(),
          "the bins' edges are given both as a file and as values");
  check_range("--radial-range", options.radial_range, unit);
  for (const Roi& roi : options.rois) check_range("--roi", roi.range, unit);
  if (unit.periodic()) {
    refuse_any(options, {"log-bins", "bin-edges"}, "cannot divide an azimuth; --sector can");
  }
  if (unit.quantity == Quantity::chi) {
    refuse_any(options, {"azimuthal-bins", "azimuth-range", "sector"},
               "cannot go with the azimuth as --unit: give --radial-range for its range, and "
               "--second-unit and --second-range for the band");
  }
  require(
      !options.log_bins || (options.radial_range ? options.radial_range->low > 0 : unit.positive),
      "--log-bins needs a --radial-range that starts above 0");
}

void check_second_axis(const Options& options, const Unit& first) {
  allow_one(options, {"azimuthal-bins", "second-bins", "sector", "regions"});
  const int64_t across = std::max({int64_t{1}, options.azimuthal_bins, options.second_bins,
                                   int64_t{std::ssize(options.sectors)}});
  if (options.bins > limits::bins / across) {
    throw InputError(
        fmt::format("--bins times {} is past the limit of {} bins", across, limits::bins));
  }
  require(!options.with_1d || options.azimuthal_bins > 0 || options.second_bins > 0,
          "--with-1d needs --azimuthal-bins or --second-bins");
  require(!options.centre_sectors || !options.azimuth_range,
          "--centre-sectors sets the azimuth range, so it cannot go with --azimuth-range");
  if (options.second_unit.empty()) return;
  const Unit& unit = find_unit(options.second_unit);
  require(unit.quantity != first.quantity, "--second-unit must be another quantity than --unit");
  refuse_any(options, {"azimuthal-bins", "azimuth-range"},
             "makes the azimuth the second axis, so it cannot go with --second-unit");
  allow_one(options, {"second-range", "sector"});
  require(options.sectors.empty() || unit.name == "chigi_deg",
          "--sector goes with no --second-unit but chigi_deg");
  require(options.second_bins > 0 || options.second_range || !options.sectors.empty(),
          "--second-unit needs --second-bins or --second-range");
  check_range("--second-range", options.second_range, unit);
}

void check_reduction_names(const Options& options) {
  std::set<std::string> names;
  const auto add = [&](const std::string& name) {
    require(!name.empty(), "--roi and --also need a name");
    require(names.insert(name).second, "two reductions are named '" + name + "'");
  };
  for (const Roi& roi : options.rois) add(roi.name);
  for (const FurtherReduction& further : options.also) add(further.name);
}

void check_rows(const Options& options) {
  require(options.frames.step >= 1, "the step of --frames must be 1 or more");
  const FrameGroup group = row_group(options);
  require(group.kind != FrameGroup::Kind::step || (group.step > 0 && std::isfinite(group.step)),
          "the STEP of NAME:STEP must be finite, and above 0");
  require(!options.sum_by || options.sum == 1, "`sum` and `sum_by` are both given");
  require(!options.map_by || !options.map, "`map` and `map_by` are both given");
  const bool is_merged = options.merge || !options.merge_with.empty();
  if (const auto& axes = options.map_by) {
    require(axes->slow != axes->fast, "--map needs two different names");
    require(!options.snake,
            "--snake is for a --map of sizes; with names, each row finds its place");
  }
  require(options.monitor.empty() || options.monitor_values.empty(),
          "a monitor is given both by name and by its values");
  require(options.normalization > 0 || is_given(options, "monitor"),
          "--normalization can be negative only to turn a negative --monitor round");
  if (!is_merged) return;
  refuse_any(options, {"sigma-clip", "percentile"},
             "needs all of a bin's pixels together, so it cannot go with merging");
  require(options.errors != ErrorModel::azimuthal,
          "azimuthal errors cannot be merged across geometries; give --errors poisson");
}

void check_statistics(const Options& options) {
  const bool may_take_variance =
      options.errors == ErrorModel::none || options.errors == ErrorModel::variance;
  require(options.variance.empty() || may_take_variance,
          "--variance is an error model of its own, so it cannot go with --errors");
  require(options.errors != ErrorModel::variance || !options.variance.empty(),
          "the error model 'variance' needs --variance FILE");
}

void check_format(const Options& options) {
  require(options.compression != Compression::bitshuffle_lz4 || has_second_dimension(options),
          "--compression applies to cakes only, so it needs --azimuthal-bins");
  const OutputFormat format = output_format(options.output);
  if (format == OutputFormat::nexus) return;
  const bool has_azimuths =
      options.azimuthal_bins > 0 || (!options.sectors.empty() && options.second_unit.empty());
  require(!has_second_dimension(options) || (format == OutputFormat::esg && has_azimuths),
          "a cake cannot be text, but for .esg; name an output that ends in .h5, which `ringsum "
          "export` can turn into a file for each sector");
  require(!is_given(options, "map"), "a map cannot be text; name an output that ends in .h5");
  require(options.parts == 1, "--parts is for NeXus; name an output that ends in .h5");
  refuse_any(options, {"with-1d", "roi", "also"},
             "makes a subentry, so name an output that ends in .h5");
  check_text_format(format, options.unit,
                    options.errors != ErrorModel::none || !options.variance.empty());
}

void check_with_output(const Options& options) {
  check_settings(options);
  for_each_option([&](const Option& option) {
    if (option.scope == Scope::output) check_declared(option, options);
  });
  allow_one(options, {"overwrite", "resume", "update"});
}

// What a plan was made from must be as it was.
void check_unchanged(const Options& before, const Options& after) {
  require(before.geometry == after.geometry && before.masks_in_memory == after.masks_in_memory &&
              before.images_in_memory == after.images_in_memory,
          "a call cannot change the geometry or the images of its Integrator");
  for_each_option([&](const Option& option) {
    if (option.is_per_call() || same_values(option.get(before), option.get(after))) return;
    throw InputError(option.flag() + " is set for a whole Integrator, not for one call");
  });
}

}  // namespace

void check_settings(const Options& options) {
  for_each_option([&](const Option& option) {
    if (option.scope != Scope::output) check_declared(option, options);
  });
  check_rows(options);
  check_geometry(options);
  // The same rules hold for any unit that an output may imply.
  const Unit& unit = find_unit(options.unit.empty() ? "q_nm^-1" : options.unit);
  check_first_axis(options, unit);
  check_second_axis(options, unit);
  check_reduction_names(options);
  check_statistics(options);
}

void check_options(const Options& options) {
  require(!options.inputs.empty(), "no input is given");
  check_with_output(options);
  check_format(options);
}

Options options_for_call(const Options& integrators, const Call& call) {
  Options options = integrators;
  // These are all the fields that Call will have: `change` serves any later option.
  const auto replace = [](auto& option, const auto& given) {
    if (given) option = *given;
  };
  if (call.sum) find_option("sum").set(options, {});
  if (call.map) find_option("map").set(options, {});
  if (call.monitor || call.monitor_values) find_option("monitor").set(options, {});
  replace(options.channel, call.channel);
  replace(options.frames, call.frames);
  replace(options.sum, call.sum);
  replace(options.map, call.map);
  replace(options.snake, call.snake);
  replace(options.monitor, call.monitor);
  replace(options.monitor_values, call.monitor_values);
  replace(options.normalization, call.normalization);
  replace(options.output, call.output);
  replace(options.compression, call.compression);
  replace(options.overwrite, call.overwrite);
  replace(options.resume, call.resume);
  if (call.change) {
    call.change(options);
    check_unchanged(integrators, options);
  }
  require(options.output.empty() || (call.intensity.data == nullptr && call.sigma.data == nullptr),
          "the result goes either to --output or to a buffer, not to both");
  check_with_output(options);
  return options;
}

}  // namespace ringsum
