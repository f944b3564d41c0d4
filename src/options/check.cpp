#include "options/check.hpp"

#include <fmt/format.h>

#include <cmath>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "geometry/unit.hpp"
#include "output/sink.hpp"

namespace ringsum {
namespace {

void require(bool holds, const std::string& complaint) {
  if (!holds) throw InputError(complaint);
}

bool is_finite(const Range& range) { return std::isfinite(range.low) && std::isfinite(range.high); }

void check_scan(const Options& options) {
  require(options.frames.step >= 1, "the step of --frames must be 1 or more");
  require(options.sum >= 1, "--sum must be 1 or more");
  require(!options.map || (options.map->slow >= 1 && options.map->fast >= 1),
          "both sizes of --map must be 1 or more");
  require(!options.snake || options.map, "--snake needs --map");
}

void check_binning(const Options& options) {
  if (!options.unit.empty()) find_unit(options.unit);
  require(options.bins >= 1, "--bins must be 1 or more");
  require(options.azimuthal_bins >= 0, "--azimuthal-bins must not be negative");
  require(options.bins <= limits::bins / std::max<int64_t>(1, options.azimuthal_bins),
          fmt::format("--bins times --azimuthal-bins is past the limit of {} bins", limits::bins));
  const bool is_cake = options.azimuthal_bins > 0;
  require(!options.with_1d || is_cake, "--with-1d needs --azimuthal-bins");
  require(!options.centre_sectors || is_cake, "--centre-sectors needs --azimuthal-bins");
  require(!options.centre_sectors || !options.azimuth_range,
          "--centre-sectors sets the azimuth range, so it cannot go with --azimuth-range");
  if (const auto& range = options.radial_range) {
    require(is_finite(*range) && range->low < range->high,
            "--radial-range takes two finite numbers, the lower first");
  }
  require(!options.azimuth_range || is_finite(*options.azimuth_range),
          "--azimuth-range takes two finite numbers");
}

void check_corrections(const Options& options) {
  require(!options.polarization || std::abs(*options.polarization) <= 1,
          "--polarization must lie between -1 and 1");
  require(std::isfinite(options.polarization_offset), "--polarization-offset must be finite");
  require(options.polarization_offset == 0 || options.polarization,
          "--polarization-offset needs --polarization");
  require(options.dummy_tolerance >= 0, "--dummy-tolerance must not be negative");
  require(options.dummy_tolerance == 0 || options.dummy, "--dummy-tolerance needs --dummy");
  require(std::isfinite(options.normalization) && options.normalization != 0,
          "--normalization must be finite, and not 0");
  require(options.monitor.empty() || options.monitor_values.empty(),
          "a monitor is given both by name and by its values");
  require(options.normalization > 0 || !options.monitor.empty() || !options.monitor_values.empty(),
          "--normalization can be negative only to turn a negative --monitor round");
}

void check_statistics(const Options& options) {
  const bool may_take_variance =
      options.errors == ErrorModel::none || options.errors == ErrorModel::variance;
  require(options.variance.empty() || may_take_variance,
          "--variance is an error model of its own, so it cannot go with --errors");
  require(options.errors != ErrorModel::variance || !options.variance.empty(),
          "the error model 'variance' needs --variance FILE");
  require(!options.sigma_clip || (std::isfinite(*options.sigma_clip) && *options.sigma_clip >= 0),
          "--sigma-clip must be finite, and not negative");
  require(options.clip_iterations >= 0, "--clip-iterations must not be negative");
  require(options.clip_iterations == Options().clip_iterations || options.sigma_clip,
          "--clip-iterations needs --sigma-clip");
  require(!options.sigma_clip || !options.percentile, "choose --sigma-clip or --percentile");
  if (const auto& range = options.percentile) {
    require(0 <= range->low && range->low <= range->high && range->high <= 100,
            "--percentile takes two numbers from 0 to 100, the lower first");
  }
}

void check_output(const Options& options) {
  require(!options.overwrite || !options.resume, "choose --overwrite or --resume");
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

}  // namespace

void check_settings(const Options& options) {
  check_scan(options);
  check_binning(options);
  check_corrections(options);
  check_statistics(options);
  require(options.threads >= 0 && options.threads <= limits::threads,
          fmt::format("--threads must lie between 1 and {}", limits::threads));
}

void check_options(const Options& options) {
  require(!options.inputs.empty(), "no input is given");
  check_settings(options);
  check_output(options);
}

}  // namespace ringsum
