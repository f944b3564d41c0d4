#include "weights/recipe.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string_view>

#include "common/error.hpp"
#include "common/limits.hpp"
#include "plan/weights.hpp"

namespace ringsum {
namespace {

void require(bool condition, const std::string& message) {
  if (!condition) throw InputError(message);
}

bool finite(Range range) { return std::isfinite(range.low) && std::isfinite(range.high); }

template <class T>
void check_shape(const SharedImage<T>& image, std::string_view role, Shape frame) {
  require(image.empty() || image.shape == frame,
          fmt::format("the {} is {} pixels, but the frames are {}", role, to_string(image.shape),
                      to_string(frame)));
}

void check_binning(const Binning& binning) {
  require(binning.radial_bins >= 1 && binning.azimuthal_bins >= 0,
          "the number of bins must be at least 1");
  const int64_t sectors = std::max<int64_t>(binning.azimuthal_bins, 1);
  require(binning.radial_bins <= limits::bins / sectors,
          fmt::format("{} x {} bins are more than the limit of {}", sectors, binning.radial_bins,
                      limits::bins));
  if (const auto& range = binning.radial_range) {
    require(finite(*range) && range->low != range->high,
            "the radial range needs two different finite numbers");
  }
  if (const auto& range = binning.azimuth_range) {
    require(finite(*range) && range->low != range->high,
            "the azimuth range needs two different finite numbers");
    require(std::abs(range->high - range->low) <= 360 + 1e-9,
            "the azimuth range spans more than 360 degrees");
  }
}

void check_statistics(const Statistics& statistics) {
  require(!statistics.sigma_clip || !statistics.percentile,
          "sigma clipping and percentile filtering cannot be combined");
  if (const auto& clip = statistics.sigma_clip) {
    require(clip->threshold >= 0 && std::isfinite(clip->threshold),
            "the sigma-clip threshold must be a number, 0 or more");
    require(clip->iterations >= 1, "sigma clipping needs at least 1 iteration");
  }
  if (const auto& window = statistics.percentile) {
    require(0 <= window->low && window->low <= window->high && window->high <= 100,
            "percentiles must lie between 0 and 100, the lower one first");
  }
}

}  // namespace

void check_recipe(const Recipe& recipe) {
  const Shape frame = recipe.frame;
  check_frame(frame);
  check_binning(recipe.binning);
  check_statistics(recipe.statistics);

  const Corrections& corrections = recipe.corrections;
  check_shape(corrections.mask, "mask", frame);
  check_shape(corrections.dark, "dark image", frame);
  check_shape(corrections.flat, "flat field", frame);
  check_shape(corrections.absorption, "absorption image", frame);
  check_shape(corrections.variance, "variance image", frame);
  if (const auto& polarization = corrections.polarization) {
    require(std::abs(polarization->factor) <= 1 && std::isfinite(polarization->offset),
            "the polarization factor must lie between -1 and 1, and its offset be finite");
  }
  if (const auto& dummy = recipe.dummy) {
    require(dummy->tolerance >= 0, "the dummy tolerance must be 0 or more");
  }
}

}  // namespace ringsum
