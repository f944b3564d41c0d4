// The table holds the rules for one option, and which needs or excludes which. The rest are here.
#include "options/check.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "geometry/unit.hpp"
#include "options/table.hpp"
#include "output/sink.hpp"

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

void check_binning(const Options& options) {
  if (!options.unit.empty()) find_unit(options.unit);
  if (options.bins > limits::bins / std::max<int64_t>(1, options.azimuthal_bins)) {
    throw InputError(
        fmt::format("--bins times --azimuthal-bins is past the limit of {} bins", limits::bins));
  }
  require(!options.centre_sectors || !options.azimuth_range,
          "--centre-sectors sets the azimuth range, so it cannot go with --azimuth-range");
}

void check_rows(const Options& options) {
  require(options.frames.step >= 1, "the step of --frames must be 1 or more");
  require(options.monitor.empty() || options.monitor_values.empty(),
          "a monitor is given both by name and by its values");
  require(options.normalization > 0 || find_option("monitor").is_set(options),
          "--normalization can be negative only to turn a negative --monitor round");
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
  require(options.compression != Compression::bitshuffle_lz4 || options.azimuthal_bins > 0,
          "--compression applies to cakes only, so it needs --azimuthal-bins");
  const OutputFormat format = output_format(options.output);
  if (format == OutputFormat::nexus) return;
  require(options.azimuthal_bins == 0, "a cake cannot be text; name an output that ends in .h5");
  require(!options.map, "a map cannot be text; name an output that ends in .h5");
  require(format != OutputFormat::xye || options.errors != ErrorModel::none ||
              !options.variance.empty(),
          ".xye has a column of errors; add --errors poisson, or write .xy");
}

void check_with_output(const Options& options) {
  check_settings(options);
  for_each_option([&](const Option& option) {
    if (option.scope == Scope::output) check_declared(option, options);
  });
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
  check_binning(options);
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
